#include "culpa/numerics/summation.h"

#include <numeric>

#include "culpa/numerics/blocks.h"
#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// The limits allow for a sum of this many different terms, added one by one.
constexpr double kTermsWithinLimits = 4096;
constexpr int64_t kSampledRuns = 16;
constexpr int64_t kSampledRunLength = 32;

/// The chance that two neighbouring terms of a sum of `count` are rounded alike when they are
/// added: they are equal, or all terms of their run are closer than the sum's last place.
double chance_of_repeat(const Tensor& operand, double count) {
  const int64_t size = real_count(operand), length = std::min(size, kSampledRunLength);
  const DType sum_dtype =
      bit_width(component_of(operand.dtype())) > 32 ? DType::Float64 : DType::Float32;
  const int64_t pairs = length * (length - 1) / 2;
  int64_t repeats = 0;
  for (int64_t run = 0; run < kSampledRuns && length > 0; ++run) {
    const Block block{(size - length) * run / kSampledRuns, static_cast<size_t>(length)};
    const Block::Buffer buffer = block.read(operand);
    const std::span terms = std::span(buffer).first(length);
    const auto [least, most] = std::ranges::minmax(terms);
    const double middle = std::abs(std::midpoint(least, most)), spread = (most - least) / 2;
    if (spread > 0 && spread < std::min(middle, ulp(sum_dtype, count * middle)) &&
        middle < kMaskMagnitude)
      repeats += pairs;
    else
      for (auto term = terms.begin(); term != terms.end(); ++term)
        repeats += *term != std::round(*term) ? std::count(terms.begin(), term, *term) : 0;
  }
  return static_cast<double>(repeats) /
         static_cast<double>(std::max<int64_t>(kSampledRuns * pairs, 1));
}

} // namespace

double summation_gain(int64_t terms, const Tensor& operand) {
  if (terms <= kLongestShortSum)
    return 1;
  // The roundings of different terms cancel, as the steps of a random walk do. Those of equal terms
  // all go the same way, up to about a quarter of a unit in the last place each.
  const auto count = static_cast<double>(terms);
  return std::max({1.0, std::sqrt(count / kTermsWithinLimits),
                   count * std::sqrt(chance_of_repeat(operand, count)) / kLongestShortSum});
}

} // namespace culpa
