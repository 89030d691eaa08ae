#pragma once

#include "culpa/golden/golden.h"

namespace culpa::golden {

/// Gives sizes to a test that has none, so that it can be shrunk and its dynamic axes varied. Axes
/// of `inputs` that are equally long, and equally dynamic, share one. At other sizes the inputs are
/// cut short or repeated.
void infer_sizes(Test& test, const Tensors& inputs);

} // namespace culpa::golden
