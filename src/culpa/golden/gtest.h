// Golden tests and tensor matchers for GoogleTest. Link GTest::gmock as well as culpa::culpa.
#pragma once

#include <ostream>
#include <source_location>

#include <gmock/gmock.h>

#include "culpa/compare/explain.h"
#include "culpa/golden/golden.h"
#include "culpa/golden/source.h"

namespace culpa {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Tensor& tensor, std::ostream* out) { *out << describe(tensor); }

namespace golden {

/// Fails the running test, with the report, unless the kernel passes. With CULPA_COMPILE_ONLY=1, a
/// test whose kernel has nothing to compile is skipped.
inline void expect_golden(const Test& test, const Options& options = {},
                          std::source_location caller = std::source_location::current()) {
  const Report report = check(test, options);
  if (report.verdict == Verdict::Inconclusive && report.watch->calls == 0)
    GTEST_SKIP() << to_text(report);
  if (report.verdict != Verdict::Pass)
    ADD_FAILURE_AT(caller.file_name(), static_cast<int>(caller.line())) << to_text(report);
}

namespace detail {

MATCHER_P2(is_within, expected, tolerance,
           fmt::format("is {}within rtol={}, atol={} of the expected {}", negation ? "not " : "",
                       tolerance.rtol, tolerance.atol, describe(expected))) {
  if (arg.dtype() != expected.dtype() || arg.shape() != expected.shape())
    return false;
  const Comparison comparison = compare(arg, expected, tolerance);
  *result_listener << "where " << explain(comparison, arg, expected, tolerance);
  return comparison.matches();
}

MATCHER_P2(is_of_type, dtype, shape, (negation ? "is not " : "is ") + describe(dtype, shape)) {
  return arg.dtype() == dtype && arg.shape() == shape;
}

} // namespace detail

/// Matches a tensor of the same dtype and shape. The default tolerance is torch.testing's.
inline auto is_close_to(const Tensor& expected, std::optional<Tolerance> tolerance = {}) {
  return detail::is_within(expected, tolerance.value_or(default_tolerance(expected.dtype())));
}

/// NaN equals NaN.
inline auto is_equal_to(const Tensor& expected) { return is_close_to(expected, Tolerance{}); }

inline auto has_type(DType dtype, Shape shape) {
  return detail::is_of_type(dtype, std::move(shape));
}

} // namespace golden
} // namespace culpa
