#include "kernels.h"

#include <culpa/golden/gtest.h>

namespace {

using namespace culpa;
using namespace culpa::golden;

// Each golden works in doubles and rounds once, so it takes inputs of any float format.

Tensors matmul_golden(const Tensors& in, const Point& p) {
  const std::vector<double> a = to_doubles(in[0]), b = to_doubles(in[1]);
  const int64_t m = p["m"], k = p["k"], n = p["n"];
  std::vector<double> c(m * n);
  for (int64_t at = 0; at < m * n; ++at)
    for (int64_t i = 0; i < k; ++i)
      c[at] += a[at / n * k + i] * b[i * n + at % n];
  return {make_tensor(in[0].dtype(), {m, n}, c)};
}

Tensors softmax_golden(const Tensors& in, const Point& p) {
  std::vector<double> y = to_doubles(in[0]);
  for (auto row = y.begin(); row != y.end(); row += p["n"]) {
    double sum = 0;
    std::for_each_n(row, p["n"], [&](double& x) { sum += x = std::exp(x); });
    std::for_each_n(row, p["n"], [&](double& x) { x /= sum; });
  }
  return {make_tensor(in[0].dtype(), in[0].shape(), y)};
}

Tensors dequantise_golden(const Tensors& in, const Point& p) {
  const std::vector<double> scales = to_doubles(in[1]);
  std::vector<double> y = to_doubles(in[0]);
  for (size_t i = 0; i < y.size(); ++i)
    y[i] *= scales[i / p["n"]];
  return {make_tensor(in[1].dtype(), in[0].shape(), y)};
}

template <typename T>
class Kernels : public testing::Test {
protected:
  static constexpr DType kType = sizeof(T) == 2 ? DType::Float16 : DType::Float32;
};

#ifdef __FLT16_MAX__
/// GoogleTest needs a type's name, which GCC 12 does not have for _Float16.
struct Half {
  explicit Half(float number) : value(static_cast<_Float16>(number)) {}
  explicit operator float() const { return value; }
  _Float16 value;
};
using Formats = testing::Types<float, Half>;
#else
using Formats = testing::Types<float>;
#endif
TYPED_TEST_SUITE(Kernels, Formats);

TYPED_TEST(Kernels, Matmul) {
  using T = TypeParam;
  expect_golden({.name = "matmul",
                 .sizes = {{"m", 8}, {"k", 64}, {"n", 32, {8, 16}}},
                 .inputs =
                     [](Point& p) {
                       return Tensors{p.random(TestFixture::kType, {p["m"], p["k"]}),
                                      p.random(TestFixture::kType, {p["k"], p["n"]})};
                     },
                 .golden = matmul_golden,
                 .kernel = host([](Launch& on) {
                   matmul(on.inputs[0].data<T>(), on.inputs[1].data<T>(), on.outputs[0].data<T>(),
                          on.point["m"], on.point["k"], on.point["n"], on.point.tile("n"));
                 })});
}

TYPED_TEST(Kernels, Softmax) {
  using T = TypeParam;
  expect_golden(
      {.name = "softmax",
       .sizes = {{"rows", 4}, {"n", 100}},
       .inputs =
           [](Point& p) { return Tensors{p.random(TestFixture::kType, {p["rows"], p["n"]})}; },
       .golden = softmax_golden,
       .kernel = host([](Launch& on) {
         softmax(on.inputs[0].data<T>(), on.outputs[0].data<T>(), on.point["rows"], on.point["n"]);
       }),
       .dynamic_inputs = {{0, 1}}});
}

TYPED_TEST(Kernels, Dequantise) {
  using T = TypeParam;
  expect_golden({.name = "dequantise",
                 .sizes = {{"rows", 3}, {"n", 32, {2}}},
                 .inputs =
                     [](Point& p) {
                       return Tensors{p.random(DType::Int4, {p["rows"], p["n"]}),
                                      p.random(TestFixture::kType, {p["rows"]})};
                     },
                 .golden = dequantise_golden,
                 .kernel = host([](Launch& on) {
                   dequantise(on.inputs[0].data<uint8_t>(), on.inputs[1].data<T>(),
                              on.outputs[0].data<T>(), on.point["rows"], on.point["n"]);
                 })});
}

} // namespace
