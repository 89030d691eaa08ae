#pragma once

#include <string>

#include "culpa/compare/compare.h"

namespace culpa {

/// Puts the result of `compare` into words: a headline, then an indented line for each finding.
std::string explain(const Comparison& comparison, const Tensor& actual, const Tensor& expected,
                    Tolerance tolerance);

} // namespace culpa
