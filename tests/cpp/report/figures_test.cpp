#include "culpa/report/figures.h"

#include <cmath>
#include <limits>

#include <gmock/gmock.h>

namespace culpa {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr double kLargest = std::numeric_limits<double>::max();
constexpr double kSmallest = std::numeric_limits<double>::denorm_min();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::array<double, 8> kExtremes = {0,        1,         1 + 1e-15, kSmallest,
                                             kLargest, -kLargest, kInfinity, NAN};

/// A browser drops a path from its first such number on.
auto has_only_finite_coordinates() { return Not(ContainsRegex(R"re( (d|x|y)="[^"]*(nan|inf))re")); }

TEST(Figures, DrawAnyValues) {
  for (const double a : kExtremes)
    for (const double b : kExtremes) {
      const Picture picture{1, 2, 1, 2, {std::abs(a), std::abs(b)}, {{a, b}, {b, b}}};
      const Report report{.rows = {{"n", "Add", {"fail", std::abs(a)}, {"pass", std::abs(b)}}}};
      for (const Markup& figure :
           {draw_errors_by_value(picture), draw_error_map(picture), draw_trends(report)})
        ASSERT_THAT(figure.source, has_only_finite_coordinates()) << a << ", " << b;
    }
}

TEST(Figures, AnErrorOfOnePercentFillsThePlot) {
  const Picture picture{1, 2, 1, 2, {0, 1}, {{0, 0}, {100, 101}}};
  const std::string plot = draw_errors_by_value(picture).source;
  // The frame runs from 228 at its bottom to 10 at its top, and the line of no error is level.
  EXPECT_THAT(plot, HasSubstr(R"(class="guide" d="M62.0 216.3H346.0")"));
  EXPECT_THAT(plot, HasSubstr(R"(class="dots off" d="M330.8 21.7h0")"));
}

TEST(Figures, TheMapLeavesRoundingUnshaded) {
  const std::string map = draw_error_map({1, 4, 1, 4, {1e-7, 0, 2, kInfinity}}).source;
  EXPECT_THAT(map, HasSubstr(R"(class="shade-0" d="M0 0H2v1H0z")"));
  EXPECT_THAT(map, HasSubstr(R"(class="shade-5" d="M2 0H3v1H2z")"));
  EXPECT_THAT(map, HasSubstr(R"(class="shade-6" d="M3 0H4v1H3z")"));
}

TEST(Figures, ATrendOfManyRowsIsSmallAndKeepsTheOneThatFails) {
  Report report{.rows = std::vector<Row>(100'000, {"n", "Add", {"pass", 9}, {"pass", 9}})};
  report.rows[54'321].local = {"fail", 3};
  const std::string trends = draw_trends(report).source;
  EXPECT_LT(trends.size(), 150'000);
  EXPECT_THAT(trends, HasSubstr(R"(data-row="54321")"));
}

TEST(Figures, NoNoiseIsPlottedWhereNoneWasMeasured) {
  const Row::Measure measured{"measured", 5, 5, 0.1};
  const std::string trends = draw_trends({.rows = {{"n", "Add", measured, measured}}}).source;
  EXPECT_THAT(trends, HasSubstr("Relative error"));
  EXPECT_THAT(trends, Not(HasSubstr("noise")));
}

} // namespace
} // namespace culpa
