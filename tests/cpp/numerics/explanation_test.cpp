#include <gmock/gmock.h>

#include "culpa/numerics/layout_diagnosis.h"
#include "culpa/numerics/pattern.h"
#include "culpa/support/random.h"

namespace culpa {
namespace {

using At = std::vector<int64_t>;
using testing::HasSubstr;

Tensor tabulate(DType dtype, const Shape& shape, const std::function<double(const At&)>& value) {
  std::vector<double> values(element_count(shape));
  for (int64_t index = 0; index < std::ssize(values); ++index)
    values[index] = value(unravel(index, shape));
  return make_tensor(dtype, shape, values);
}

std::string place(const Shape& shape, const std::function<double(const At&)>& is_wrong,
                  const std::vector<Tiling>& tilings = {}) {
  return where_errors_lie(tabulate(DType::Bool, shape, is_wrong), tilings);
}

TEST(Pattern, SaysWhereErrorsLie) {
  const auto tail = [](const At& at) { return at[1] >= 32; };
  EXPECT_EQ(place({4, 35}, tail), "only the last 3 columns");
  EXPECT_EQ(place({4, 35}, tail, {{35, 16}}),
            "only the last 3 columns, past the last full tile of 16");
  EXPECT_EQ(
      place({9, 35}, [](const At& at) { return at[0] == 8 || at[1] >= 32; }, {{9, 4}, {35, 16}}),
      "only the last row, past the last full tile of 4, and the last 3 columns, past the "
      "last full tile of 16");
  EXPECT_EQ(place({8}, [](const At& at) { return at[0] % 2; }), "only one element in 2, from 1 on");
  EXPECT_EQ(place({3, 4, 5}, [](const At& at) { return at[0] == 1 && at[1] == 0; }),
            "only the first row of slice 1 of axis 0");
  EXPECT_EQ(place({4, 4}, [](const At& at) { return at[0] != at[1]; }), "");
  EXPECT_EQ(place({4}, [](const At&) { return false; }), "");
}

Tensor noise(const Shape& shape, uint64_t seed = 1) {
  Random random(seed);
  return tabulate(DType::Float32, shape, [&](const At&) { return random.between(0, 1); });
}

TEST(Mixup, RecognisesTheUsualSlips) {
  const Shape shape = {1, 3, 6, 8};
  const Tensor image = noise(shape);
  const std::vector<double> pixels = to_doubles(image);
  const auto slip = [&](const std::function<double(int64_t, int64_t, int64_t)>& value) {
    return diagnose_layout(
        tabulate(DType::Float16, shape, [&](const At& at) { return value(at[1], at[2], at[3]); }),
        image);
  };
  const auto pixel = [&](int64_t c, int64_t y, int64_t x) { return pixels[(c * 6 + y) * 8 + x]; };

  const Tensor nhwc = image.permute(std::vector<size_t>{0, 2, 3, 1});
  EXPECT_EQ(diagnose_layout(nhwc, image), "in NHWC order, not NCHW");
  EXPECT_EQ(diagnose_layout(nhwc.reshape(shape), image), "in NHWC order, not NCHW");
  EXPECT_EQ(diagnose_layout(image, nhwc), "in NCHW order, not NHWC");
  EXPECT_THAT(diagnose_layout(image.reshape({144}), image), HasSubstr("another shape"));
  EXPECT_THAT(slip([&](auto c, auto y, auto x) { return pixel(2 - c, y, x); }), HasSubstr("BGR"));
  EXPECT_THAT(slip([&](auto c, auto y, auto x) { return pixel(c, y, x ^ 1); }),
              HasSubstr("neighbours swapped"));
  EXPECT_EQ(slip([&](auto c, auto y, auto x) { return y ? pixel(c, y - 1, x) : 0; }),
            "shifted by one along axis 2, towards its end");
  EXPECT_THAT(slip([&](auto... at) { return 2 * pixel(at...); }), HasSubstr("scaled by 2"));
  EXPECT_THAT(slip([&](auto... at) { return pixel(at...) - 0.5; }), HasSubstr("offset by -0.5"));
  EXPECT_THAT(slip([&](auto... at) { return 4 * pixel(at...) - 2; }), HasSubstr("and offset by"));
  EXPECT_EQ(slip([&](auto... at) { return pixel(at...); }), "");
  EXPECT_EQ(slip([](auto...) { return 0; }), "");
}

TEST(Mixup, SeesNoneInUnrelatedTensors) {
  for (uint64_t seed = 0; seed < 200; ++seed)
    EXPECT_EQ(diagnose_layout(noise({3, 4}, 2 * seed), noise({3, 4}, 2 * seed + 1)), "") << seed;
}

} // namespace
} // namespace culpa
