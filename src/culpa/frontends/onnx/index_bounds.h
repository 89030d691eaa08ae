#pragma once

#include "culpa/frontends/onnx/import.h"

namespace culpa::onnx {

/// If the elements of `value` end up as indices, a bound below which they are valid everywhere.
std::optional<int64_t> index_bound(const Imported& model, ValueId value);

} // namespace culpa::onnx
