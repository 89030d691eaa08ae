#pragma once

#include "culpa/golden/golden.h"

namespace culpa::golden {

/// The data of one point.
struct Case {
  Point point;
  Tensors inputs;
  Tensors expected;
};

/// Passes on what the test's functions throw. Throws `Error` if the point's values take the golden
/// out of its range.
Case make_case(const Test& test, Point point);

/// As `make_case`, for a point that the user did not choose. If there is no case, `reason` says
/// why.
std::optional<Case> try_case(const Test& test, Point point, std::string* reason = nullptr);

} // namespace culpa::golden
