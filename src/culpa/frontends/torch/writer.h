#pragma once

#include "culpa/frontends/torch/pytorch.h"
#include "culpa/graph/tensor_file.h"

namespace culpa::pytorch {

/// Writes cuts as a Python file that defines `Model`, a module whose `forward` takes the program's
/// inputs and returns a tuple of its outputs; `DYNAMIC`, the dynamic axes of each input; and
/// `DEVICE`. Its constants go to `weights`, in the same folder.
Program write_program(const Trace& trace, const Graph& graph, std::span<const Cut> cuts,
                      const fs::path& path, TensorFile& weights, bool anonymous);

} // namespace culpa::pytorch
