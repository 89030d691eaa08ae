#pragma once

#include "culpa/hunt/reference.h"

namespace culpa {

/// The axes that follow the model's dynamic inputs, found by running the reference at other sizes.
/// If it cannot be, they are only the inputs' own.
DynamicAxes find_dynamic_axes(const Model& model, Reference& reference, const Values& values);

} // namespace culpa
