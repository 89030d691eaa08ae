#pragma once

#include "culpa/frontends/onnx/import.h"

namespace culpa::onnx {

/// Fills in what the ops that read an input tell about the values that it may hold.
void describe_role(const Imported& model, Input& input);

} // namespace culpa::onnx
