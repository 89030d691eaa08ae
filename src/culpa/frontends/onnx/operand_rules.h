// What ops ask of their operands' values and sizes, beyond what runtimes are sure to check.
#pragma once

#include "culpa/frontends/onnx/import.h"

namespace culpa::onnx {

/// As the methods of `Model` with these names. Neither looks into the bodies of nodes.
std::optional<std::string> why_invalid(const Imported& model, const Values& values);
bool may_be_undefined(const Imported& model, const Values& values, const NodeSet& nodes);

} // namespace culpa::onnx
