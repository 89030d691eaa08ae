#include <cmath>
#include <limits>

#include <gmock/gmock.h>

#include "culpa/files/files.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using testing::ElementsAre;

constexpr int kNone = -1;

std::vector<int> match(const Strings& names, const Strings& wanted) {
  Sample sample;
  for (const std::string& name : names)
    sample.push_back({name, Tensor()});
  std::vector<int> positions;
  for (const std::optional<size_t>& position : match_names(sample, wanted))
    positions.push_back(position ? static_cast<int>(*position) : kNone);
  return positions;
}

TEST(MatchNames, KnowsHowToolsSpellNames) {
  EXPECT_THAT(match({"b", "_fc_1_out", "x", "y_0", "up/z"}, {"/fc.1/out", "x:0", "y:0", "/up/z"}),
              ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(match({"x:0", "y"}, {"x", "Y"}), ElementsAre(0, kNone));
}

TEST(MatchNames, PrefersAnEqualName) {
  EXPECT_THAT(match({"a_b", "a/b"}, {"a/b", "a_b", "a.b"}), ElementsAre(1, 0, kNone));
}

TEST(MatchNames, MatchesNoAmbiguousSpelling) {
  EXPECT_THAT(match({"a_b", "c"}, {"a/b", "a.b"}), ElementsAre(kNone, kNone));
  EXPECT_THAT(match({"a_b", "c"}, {"a/b:0", "a.b"}), ElementsAre(kNone, kNone));
  EXPECT_THAT(match({"x", "x_0"}, {"x:0", "c"}), ElementsAre(kNone, kNone));
}

TEST(MatchNames, GoesByTheNumberInAPositionalName) {
  EXPECT_THAT(match({"arr_1", "arr_0"}, {"a", "b"}), ElementsAre(1, 0));
  EXPECT_THAT(match({"b", "arr_0"}, {"a", "b"}), ElementsAre(1, 0));
  EXPECT_THAT(match({"anything"}, {"a"}), ElementsAre(0));
}

TEST(MatchNames, UsesPositionsOnlyIfTheyPlaceEverything) {
  EXPECT_THAT(match({"arr_0"}, {"a", "b"}), ElementsAre(kNone, kNone));
  EXPECT_THAT(match({"arr_1", "arr_2"}, {"a", "b"}), ElementsAre(kNone, kNone));
  EXPECT_THAT(match({"arr_0", "other"}, {"a", "b"}), ElementsAre(kNone, kNone));
  EXPECT_THAT(match({"a", "arr_0"}, {"a", "b"}), ElementsAre(0, kNone));
  EXPECT_THAT(match({"input_0", "output_1"}, {"a", "b"}), ElementsAre(kNone, kNone));
  EXPECT_THAT(match({"input_0", "input_1"}, {"input_1", "input_2"}), ElementsAre(1, kNone));
}

bool fits(double value, DType from, DType to) {
  return recast(make_tensor(from, {}, {value}), to).has_value();
}

bool integer_fits(int64_t bits, DType from, DType to) {
  Tensor tensor(from, {});
  store(tensor, 0, std::span<const int64_t>(&bits, 1));
  return recast(tensor, to).has_value();
}

TEST(Recast, RoundsOnlyFloat64) {
  const Tensor tenth = make_tensor(DType::Float64, {1}, {0.1});
  EXPECT_THAT(to_doubles(*recast(tenth, DType::Float32)), ElementsAre(0.1F));
  EXPECT_TRUE(fits(1e-300, DType::Float64, DType::Float16));
  EXPECT_TRUE(fits(0.5, DType::Float32, DType::Float16));
  EXPECT_FALSE(fits(0.1, DType::Float32, DType::Float16));
  EXPECT_FALSE(fits(0.5, DType::Float64, DType::Int32));
}

TEST(Recast, RefusesOverflowAndKeepsNonFiniteValues) {
  const double infinity = std::numeric_limits<double>::infinity();
  EXPECT_FALSE(fits(65520, DType::Float64, DType::Float16));
  EXPECT_FALSE(fits(1000, DType::Float64, DType::Float8E4M3FN));
  EXPECT_TRUE(fits(-infinity, DType::Float64, DType::Float16));
  EXPECT_FALSE(fits(infinity, DType::Float64, DType::Float8E4M3FN));
  EXPECT_TRUE(fits(NAN, DType::Float64, DType::Float32));
  EXPECT_FALSE(fits(NAN, DType::Float64, DType::Int64));
}

TEST(Recast, IsExactAt64Bits) {
  EXPECT_TRUE(integer_fits(int64_t{1} << 53, DType::Int64, DType::Float64));
  EXPECT_FALSE(integer_fits((int64_t{1} << 53) + 1, DType::Int64, DType::Float64));
  EXPECT_FALSE(integer_fits(int64_t{1} << 31, DType::Int64, DType::Int32));
  EXPECT_FALSE(integer_fits(-1, DType::Int64, DType::UInt64));
  EXPECT_FALSE(integer_fits(-1, DType::UInt64, DType::Int64));
  EXPECT_FALSE(fits(0x1p63, DType::Float64, DType::Int64));
}

TEST(Recast, TradesBooleansForZerosAndOnes) {
  EXPECT_TRUE(fits(1, DType::Int64, DType::Bool));
  EXPECT_FALSE(fits(2, DType::Int64, DType::Bool));
  EXPECT_TRUE(fits(1, DType::Bool, DType::Int64));
  EXPECT_FALSE(fits(1, DType::Bool, DType::Float32));
}

} // namespace
} // namespace culpa
