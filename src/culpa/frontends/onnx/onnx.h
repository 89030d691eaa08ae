#pragma once

#include "culpa/graph/frontend.h"

namespace culpa::onnx {

/// Maps a model file. An initializer that is also listed as an input is a constant, unless its name
/// is in `fed`. Throws `Error` if the file is not a whole, acyclic ONNX model.
std::shared_ptr<const Model> read_model(const std::filesystem::path& path, const Strings& fed = {});

Frontend frontend();

} // namespace culpa::onnx
