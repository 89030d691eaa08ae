#include "culpa/diff/diff.h"

#include <cmath>

#include <gmock/gmock.h>

#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

Tensor row(const std::vector<double>& numbers) {
  return make_tensor(DType::Float32, {std::ssize(numbers)}, numbers);
}

const Tensor kRight = row({1, 2, 3, 4}), kWrong = row({1, 2, 7, 4});

/// x -> first -> a -> second -> b -> third -> y.
Graph three_nodes() {
  return {{{.name = "first", .op = "Neg", .inputs = {{0}}, .outputs = {1}},
           {.name = "second", .op = "Abs", .inputs = {{1}}, .outputs = {2}},
           {.name = "third", .op = "Relu", .inputs = {{2}}, .outputs = {3}}},
          {{"x"}, {"a"}, {"b"}, {"y"}},
          {Input()},
          {3}};
}

Report diff_one(const Sample& actual, const Sample& expected, const Graph* graph = nullptr,
                const Tolerances& tolerances = {}) {
  return diff({&actual, 1}, {&expected, 1}, graph, tolerances);
}

TEST(Diff, HoldsFloatsToTheDefaultOrTheUsersTolerance) {
  const Sample expected = {{"y", kRight}}, close = {{"y", row({1, 2, 3, 4.001})}};

  EXPECT_EQ(diff_one({{"y", row({1, 2, 3, 4.00001})}}, expected).verdict, Verdict::Pass);
  EXPECT_EQ(diff_one(close, expected).verdict, Verdict::Fail);
  EXPECT_EQ(diff_one(close, expected, nullptr, {.rtol = {1e-3}}).verdict, Verdict::Pass);
  EXPECT_EQ(diff_one(close, expected, nullptr, {.atol = {100}}).verdict, Verdict::Inconclusive);
}

TEST(Diff, IsNoPassWithNothingToCompare) {
  const Sample nan = {{"y", row({NAN, NAN})}};
  EXPECT_EQ(diff_one(nan, nan).verdict, Verdict::Inconclusive);
  EXPECT_EQ(diff_one({}, {}).verdict, Verdict::Inconclusive);
}

TEST(Diff, BlamesOnlyTheFirstNodeThatDiffers) {
  const Graph graph = three_nodes();
  const Report report = diff_one({{"y", kWrong}, {"b", kWrong}, {"a", kRight}},
                                 {{"y", kRight}, {"b", kRight}, {"a", kRight}}, &graph);

  ASSERT_EQ(report.culprits.size(), 1);
  EXPECT_THAT(report.culprits[0].nodes, ElementsAre(Field(&NodeRecord::name, "second")));
}

TEST(Diff, NamesNoNodeWhoseOperandsWereNotSaved) {
  const Graph graph = three_nodes();
  const Report report =
      diff_one({{"a", kRight}, {"y", kWrong}}, {{"a", kRight}, {"y", kRight}}, &graph);

  ASSERT_EQ(report.culprits.size(), 1);
  EXPECT_EQ(report.culprits[0].unit, "tensor");
  EXPECT_THAT(report.culprits[0].notes, Contains(HasSubstr("one of the 2 nodes")));
}

TEST(Diff, NeedsEveryOutputOfEverySampleButNoInnerValue) {
  const Graph graph = three_nodes();
  const Sample both = {{"a", kRight}, {"y", kRight}};
  const auto verdict_if_second_is = [&](const Sample& second, const Graph* model) {
    return diff(std::vector{both, second}, std::vector{both, both}, model, {}).verdict;
  };

  EXPECT_EQ(verdict_if_second_is({both[1]}, &graph), Verdict::Pass);
  EXPECT_EQ(verdict_if_second_is({both[0]}, &graph), Verdict::Inconclusive);
  EXPECT_EQ(verdict_if_second_is({both[1]}, nullptr), Verdict::Inconclusive);
}

TEST(Diff, TakesNoOtherTensorForAnOutputByItsName) {
  const Graph graph = three_nodes();
  const Sample actual = {{"y", kRight}}, expected = {{"y", kRight}, {"y (sample 2)", kRight}};
  const Report report = diff_one(actual, expected, &graph);

  EXPECT_THAT(report.diff->missing, ElementsAre("y (sample 2)"));
  EXPECT_EQ(report.verdict, Verdict::Pass);
}

} // namespace
} // namespace culpa
