#include "culpa/numerics/summation.h"

#include "culpa/numerics/blocks.h"
#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// The limits allow for a sum of this many different terms, added one by one.
constexpr double kTermsWithinLimits = 4096;
constexpr int64_t kSampledRuns = 16;
constexpr int64_t kSampledRunLength = 32;

/// The chance that two neighbouring terms are equal, and are rounded when they are added.
double chance_of_repeat(const Tensor& operand) {
  const int64_t count = real_count(operand), length = std::min(count, kSampledRunLength);
  int64_t repeats = 0;
  for (int64_t run = 0; run < kSampledRuns; ++run) {
    const Block block{(count - length) * run / kSampledRuns, static_cast<size_t>(length)};
    const Block::Buffer terms = block.read(operand);
    for (const double* term = terms.data(); term < terms.data() + length; ++term)
      if (*term != std::round(*term))
        repeats += std::count(terms.data(), term, *term);
  }
  const int64_t pairs = kSampledRuns * length * (length - 1) / 2;
  return static_cast<double>(repeats) / static_cast<double>(std::max<int64_t>(pairs, 1));
}

} // namespace

double summation_gain(int64_t terms, const Tensor& operand) {
  if (terms <= kLongestShortSum)
    return 1;
  // The roundings of different terms cancel, as the steps of a random walk do. Those of equal terms
  // all go the same way, up to about a quarter of a unit in the last place each.
  const auto count = static_cast<double>(terms);
  return std::max({1.0, std::sqrt(count / kTermsWithinLimits),
                   count * std::sqrt(chance_of_repeat(operand)) / kLongestShortSum});
}

} // namespace culpa
