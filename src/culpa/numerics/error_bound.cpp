#include "culpa/numerics/error_bound.h"

#include "culpa/numerics/noise_floor.h"
#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// Any error beyond the noise fails, and no error within it is suspect.
constexpr Limits kHardLimits = {.healthy = {kInfinity, 1}, .failing = {kInfinity, 1}};

/// A few reruns estimate the noise of a few elements poorly, while many elements average that out.
/// So for n elements the RMS limits grow by this many times 1/sqrt(n).
constexpr double kStandardErrors = 3;
/// The RMS of a small perturbation, which is -1, 0 or 1 units in the last place.
constexpr double kSmallAmplitude = 0.8165;
/// Smooth noise grows in step with the perturbation. A large rerun that moves an element this many
/// times further than that has flipped a step.
constexpr double kLeastStepGain = 4;
/// A flipped step gets this multiple of the noise under which it would just score as healthy.
constexpr double kStepMargin = 1.5;
/// A result may have this many times the strays that one more large rerun is expected to have.
constexpr int64_t kStrayMargin = 4;
/// One rounded scalar scales a whole result by up to half a unit in the last place of 1.
constexpr double kLeastFactorLimit = 0.9;
/// How many standard errors from 1 a common factor must be to count.
constexpr double kFactorErrors = 8;

bool is_narrow(DType precision) {
  return mantissa_bits(precision) <= mantissa_bits(DType::Float16);
}

/// Two roundings of one number differ by half as much as a small perturbation moves it. That
/// matters only under the tight limits of a 16-bit format.
double movement_weight(DType precision) { return is_narrow(precision) ? 0.5 : 1; }

Block::Buffer half_ulps(Block block, const Block::Buffer& expected, DType precision) {
  // Back ends are free to flush subnormal numbers to zero. float16's are too large to give away.
  const double smallest_normal = std::ldexp(1.0, min_exponent(precision));
  const double least = precision == DType::Float16 ? 0 : smallest_normal;
  const double half = ulp(precision, 1) / 2;
  Block::Buffer noise;
  for (size_t i = 0; i < block.size; ++i) {
    const double binade = std::max(binade_of(expected[i]), smallest_normal);
    noise[i] = std::isfinite(expected[i]) ? std::max(half * binade, least) : 0;
  }
  return noise;
}

Block::Buffer rms_movement(Block block, const Block::Buffer& expected,
                           std::span<const Tensor> reruns) {
  const double weight = 1 / std::sqrt(static_cast<double>(reruns.size()));
  Block::Buffer movement{};
  for (const Tensor& rerun : reruns) {
    const Block::Buffer moved = block.read(rerun);
    for (size_t i = 0; i < block.size; ++i)
      movement[i] = std::hypot(movement[i], weight * error_between(moved[i], expected[i]));
  }
  return movement;
}

Tensor all_noise(const NoiseSource& noise, const Tensor& expected) {
  Tensor all(DType::Float64, {real_count(expected)});
  for_each_block(expected,
                 [&](Block block) { block.write(all, noise(block, block.read(expected))); });
  return all;
}

NoiseSource read_from(Tensor noise) {
  return
      [noise = std::move(noise)](Block block, const Block::Buffer&) { return block.read(noise); };
}

/// Computes the noise once, and lets go of the reruns.
NoiseSource stored(const NoiseSource& noise, const Tensor& expected) {
  return read_from(all_noise(noise, expected));
}

/// The noise that the small reruns show, with no floor.
NoiseSource smooth_noise(const Tensor& expected, DType precision, const Reruns& reruns) {
  const double weight = movement_weight(precision);
  const auto measured = [&](Block block, const Block::Buffer& values) {
    Block::Buffer noise = half_ulps(block, values, precision);
    const Block::Buffer movement = rms_movement(block, values, reruns.small);
    // The reference's own error shows cancellation inside an op, which no perturbation reaches.
    const Block::Buffer own_error =
        reruns.precise ? rms_movement(block, values, {&*reruns.precise, 1}) : Block::Buffer();
    for (size_t i = 0; i < block.size; ++i)
      noise[i] = std::hypot(noise[i], std::hypot(weight * movement[i], own_error[i]));
    return noise;
  };
  return stored(measured, expected);
}

/// Allows for the steps that the large reruns happened not to flip. A rerun flips about as many
/// elements that no other does as the others did on average (the Good-Turing estimate). A movement
/// is a flip if it is larger than `least_flip`.
void allow_strays(Limits& limits, const Tensor& expected, const std::vector<Tensor>& reruns,
                  const NoiseSource& least_flip) {
  int64_t flipped_once = 0;
  for_each_block(expected, [&](Block block) {
    const Block::Buffer values = block.read(expected), least = least_flip(block, values);
    std::array<int, Block::kCapacity> flips{};
    for (const Tensor& rerun : reruns) {
      const Block::Buffer moved = block.read(rerun);
      for (size_t i = 0; i < block.size; ++i)
        if (const double step = error_between(moved[i], values[i]);
            step > least[i] && step != kInfinity) {
          ++flips[i];
          limits.largest_stray = std::max(limits.largest_stray, step);
        }
    }
    flipped_once += std::ranges::count(flips, 1);
  });
  limits.strays = reruns.empty() ? 0 : kStrayMargin * flipped_once / std::ssize(reruns);
}

/// An integer that nearly every rerun moves is a sum of many steps, and a few reruns may fall well
/// short of its reach. So it gets twice theirs, and at least the mean of its neighbours of that
/// kind.
void widen_sums_of_steps(Block block, const Block::Buffer& expected, std::span<const Tensor> reruns,
                         Block::Buffer& reach) {
  std::array<size_t, Block::kCapacity> moves{};
  for (const Tensor& rerun : reruns) {
    const Block::Buffer moved = block.read(rerun);
    for (size_t i = 0; i < block.size; ++i)
      moves[i] += !agree(moved[i], expected[i]);
  }
  const auto is_sum = [&](size_t i) {
    return 4 * moves[i] > 3 * reruns.size() && reach[i] > 1 && reach[i] != kInfinity;
  };
  double total = 0, count = 0;
  for (size_t i = 0; i < block.size; ++i)
    if (is_sum(i)) {
      total += reach[i];
      ++count;
    }
  for (size_t i = 0; i < block.size; ++i)
    if (is_sum(i))
      reach[i] = std::max(2 * reach[i], total / count);
}

/// How far from 1 a factor that is common to the whole result may be. It is never less than half of
/// the result's relative noise, which grows with the number of scalars that were rounded on the
/// way.
double factor_limit(const Tensor& expected, DType precision, const NoiseSource& noise,
                    const std::vector<Tensor>& reruns) {
  CommonFactor weights;
  std::vector<CommonFactor> factors(reruns.size());
  for_each_block(expected, [&](Block block) {
    const Block::Buffer values = block.read(expected), own = noise(block, values);
    for (size_t i = 0; i < block.size; ++i)
      weights.add(values[i], values[i], own[i]);
    for (size_t k = 0; k < reruns.size(); ++k) {
      const Block::Buffer moved = block.read(reruns[k]);
      for (size_t i = 0; i < block.size; ++i)
        factors[k].add(moved[i], values[i], own[i]);
    }
  });
  double spread = 0;
  for (const CommonFactor& factor : factors)
    spread = std::hypot(spread, factor.excess() / std::sqrt(static_cast<double>(factors.size())));
  const double relative_noise =
      weights.standard_error() * std::sqrt(static_cast<double>(expected.size()));
  return std::max({kLeastFactorLimit * ulp(precision, 1), relative_noise / 2,
                   kFactorErrors * weights.standard_error(),
                   kFactorErrors * movement_weight(precision) * spread});
}

/// A source of noise that is `gain` times another.
NoiseSource scaled(NoiseSource source, double gain) {
  return [source = std::move(source), gain](Block block, const Block::Buffer& values) {
    Block::Buffer noise = source(block, values);
    for (size_t i = 0; i < block.size; ++i)
      noise[i] *= gain;
    return noise;
  };
}

/// Adds what the large reruns show: flipped steps, and a second estimate of the smooth noise.
NoiseSource stepped_noise(const Tensor& expected, DType precision, const NoiseSource& smooth,
                          const std::vector<Tensor>& reruns) {
  const double least_step = kLeastStepGain * large_amplitude(precision);
  const double step_weight = kStepMargin / limits_for(precision).healthy.rms;
  const double smooth_weight =
      movement_weight(precision) * kSmallAmplitude / large_amplitude(precision);
  const auto stepped = [&](Block block, const Block::Buffer& values) {
    Block::Buffer noise = smooth(block, values);
    const Block::Buffer movement = rms_movement(block, values, reruns);
    for (size_t i = 0; i < block.size; ++i)
      noise[i] = movement[i] > least_step * noise[i]
                     ? step_weight * movement[i]
                     : std::max(noise[i], smooth_weight * movement[i]);
    return noise;
  };
  return stored(stepped, expected);
}

} // namespace

Limits limits_for(DType precision) {
  // Kernels for 16-bit floats add up in float32, so they stay far closer to their own last place.
  if (is_narrow(precision))
    return {.healthy = {1, 8}, .failing = {2, 16}};
  return {.healthy = {32, 128}, .failing = {64, 512}};
}

double large_amplitude(DType precision) { return limits_for(precision).failing.rms; }

ErrorBound ErrorBound::for_rounding(const Tensor& expected, DType precision, const Reruns& reruns) {
  if (!is_continuous(expected.dtype()))
    return for_steps(expected, reruns);

  precision = coarser(precision, expected.dtype());
  Limits limits = limits_for(precision);
  const double margin =
      1 + kStandardErrors / std::sqrt(static_cast<double>(std::max<int64_t>(expected.size(), 1)));
  limits.healthy.rms *= margin;
  limits.failing.rms *= margin;

  NoiseSource noise = [=](Block block, const Block::Buffer& values) {
    return half_ulps(block, values, precision);
  };
  if (!reruns.small.empty())
    noise = smooth_noise(expected, precision, reruns);
  noise = with_floor(std::move(noise), expected, precision);
  if (!reruns.large.empty()) {
    allow_strays(limits, expected, reruns.large,
                 scaled(noise, kLeastStepGain * large_amplitude(precision)));
    noise = stepped_noise(expected, precision, noise, reruns.large);
  }
  // In a wider format, the limit on the RMS catches any factor that could matter.
  if (is_narrow(precision))
    limits.factor = factor_limit(expected, precision, noise, reruns.small);
  return {std::move(noise), limits};
}

ErrorBound ErrorBound::for_quantised(const Tensor& expected, const Reruns& reruns) {
  // A kernel that truncates where the reference rounds flips every other step, for an RMS of 0.71.
  constexpr double kShareOfAllFlips = 0.8;
  double farthest = 0, squares = 0;
  for (const Tensor& rerun : reruns.large) {
    const Comparison movement = compare(rerun, expected, {});
    farthest = std::max(farthest, movement.absolute.error);
    squares += movement.rms_error * movement.rms_error;
  }
  if (farthest == 0)
    return for_tolerance({});
  // Which elements the flips reach is chance, so each may move as far as any did.
  const double margin = 1 + kStandardErrors / std::sqrt(static_cast<double>(expected.size()));
  const double typical = std::sqrt(squares / static_cast<double>(reruns.large.size()));
  const Score limit{kShareOfAllFlips * margin * typical / farthest, 1};
  return {for_tolerance({.atol = farthest}).noise_, {limit, limit}};
}

ErrorBound ErrorBound::for_steps(const Tensor& expected, const Reruns& reruns) {
  if (reruns.small.empty())
    return for_tolerance({});
  const auto reach = [&](Block block, const Block::Buffer& values) {
    Block::Buffer noise{};
    const auto extend = [&](const Tensor& rerun) {
      const Block::Buffer moved = block.read(rerun);
      for (size_t i = 0; i < block.size; ++i)
        noise[i] = std::max(noise[i], error_between(moved[i], values[i]));
    };
    std::ranges::for_each(reruns.small, extend);
    std::ranges::for_each(reruns.large, extend);
    if (reruns.precise)
      extend(*reruns.precise);
    if (is_integral(expected.dtype()))
      widen_sums_of_steps(block, values, reruns.large, noise);
    return noise;
  };
  Limits limits = kHardLimits;
  allow_strays(limits, expected, reruns.large, for_tolerance({}).noise_);
  return {stored(reach, expected), limits};
}

ErrorBound ErrorBound::for_tolerance(Tolerance tolerance) {
  const auto bound = [=](Block block, const Block::Buffer& expected) {
    Block::Buffer noise;
    for (size_t i = 0; i < block.size; ++i)
      noise[i] =
          std::isfinite(expected[i]) ? tolerance.atol + tolerance.rtol * std::abs(expected[i]) : 0;
    return noise;
  };
  return {bound, kHardLimits};
}

ErrorBound ErrorBound::from_noise(Tensor noise, Limits limits) {
  return {read_from(std::move(noise)), limits};
}

ErrorBound ErrorBound::rescaled(DType from, DType to) const {
  // A tolerance has no limit on the RMS, and is the same in any format.
  if (!std::isfinite(limits_.failing.rms))
    return *this;
  const Score before = limits_for(from).failing, after = limits_for(to).failing;
  Limits limits = limits_;
  for (Score* score : {&limits.healthy, &limits.failing})
    *score = {score->rms * after.rms / before.rms, score->worst * after.worst / before.worst};
  const double gain = ulp(to, 1) / ulp(from, 1);
  limits.factor *= gain;
  return {scaled(noise_, gain), limits};
}

Tensor ErrorBound::noise(const Tensor& expected) const { return all_noise(noise_, expected); }

} // namespace culpa
