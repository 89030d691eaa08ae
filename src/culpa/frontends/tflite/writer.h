#pragma once

#include "culpa/frontends/tflite/import.h"
#include "culpa/graph/model.h"

namespace culpa::tflite {

/// Writes cuts side by side as the first subgraph of a new file, whose inputs and outputs are the
/// program's, in order. An untouched model also keeps its metadata and all its signatures.
Program write_program(const Imported& model, std::span<const Cut> cuts,
                      const std::filesystem::path& path, bool anonymous);

} // namespace culpa::tflite
