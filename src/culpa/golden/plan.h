#pragma once

#include "culpa/golden/golden.h"
#include "culpa/numerics/tolerances.h"

namespace culpa::golden {

/// A test that has been validated, and what follows from it.
struct Plan {
  /// Throws `Error`, or what the test's functions throw on the sizes that it gives.
  Plan(Test given, uint64_t seed);

  bool is_dynamic(std::string_view size) const;
  /// Throws `Error`.
  Point parse(std::string_view id) const;
  std::vector<Point> sweep() const;
  /// The point for which the kernel that runs `point` is compiled.
  Point example_for(Point point) const;

  /// If the user's has no sizes, this has one for each length of axis among its inputs.
  Test test;
  bool sizes_are_inferred = false;
  Point nominal;
  Strings dynamic_sizes;
  Tolerances tolerances;
};

/// The least value from `value` on that the kernel takes.
int64_t round_up(const Size& size, int64_t value);

} // namespace culpa::golden
