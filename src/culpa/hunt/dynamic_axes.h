#pragma once

#include "culpa/hunt/evaluator.h"

namespace culpa {

/// The axes that follow the model's dynamic inputs, found by running the reference at other sizes.
/// If it cannot be, they are only the inputs' own.
DynamicAxes find_dynamic_axes(const Model& model, Evaluator& reference, const Values& values);

} // namespace culpa
