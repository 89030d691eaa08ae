#include "culpa/numerics/error_bound.h"

#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// Any error beyond the noise fails, and no error within it is suspect.
constexpr Limits kHardLimits = {.healthy = {kInfinity, 1}, .failing = {kInfinity, 1}};

/// A few reruns estimate the noise of a few elements poorly, while many elements average that out.
/// So for n elements the RMS limits grow by this many times 1/sqrt(n).
constexpr double kStandardErrors = 3;
/// Smooth noise grows in step with the perturbation. A large rerun that moves an element this many
/// times further than that has flipped a step.
constexpr double kLeastStepGain = 4;
/// A flipped step gets this multiple of the noise under which it would just score as healthy.
constexpr double kStepMargin = 1.5;
/// Where noise flips many elements, the reruns miss a few that it can flip: one for so many seen.
constexpr int64_t kFlipsPerStray = 8;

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
                           const std::vector<Tensor>& reruns) {
  const double weight = 1 / std::sqrt(static_cast<double>(reruns.size()));
  Block::Buffer movement{};
  for (const Tensor& rerun : reruns) {
    const Block::Buffer moved = block.read(rerun);
    for (size_t i = 0; i < block.size; ++i)
      movement[i] = std::hypot(movement[i], weight * error_between(moved[i], expected[i]));
  }
  return movement;
}

/// A source of noise that applies `change` to each number of another.
template <typename Source, typename Change>
Source transformed(const Source& source, Change change) {
  return [=](Block block, const Block::Buffer& values) {
    Block::Buffer noise = source(block, values);
    std::transform(noise.begin(), noise.begin() + block.size, noise.begin(), change);
    return noise;
  };
}

} // namespace

Limits limits_for(DType precision) {
  // Kernels for 16-bit floats add up in float32, so they stay far closer to their own last place.
  if (bit_width(component_of(precision)) <= 16)
    return {.healthy = {1, 8}, .failing = {2, 16}};
  return {.healthy = {32, 128}, .failing = {64, 512}};
}

double large_amplitude(DType precision) { return limits_for(precision).failing.rms; }

ErrorBound ErrorBound::for_rounding(const Tensor& expected, DType precision, Reruns reruns) {
  // The reference's own error shows cancellation inside an op, which no perturbation reaches.
  if (reruns.precise && !reruns.small.empty())
    reruns.small.push_back(*reruns.precise);
  if (!is_continuous(expected.dtype()))
    return for_steps(expected, reruns);

  precision = coarser(precision, expected.dtype());
  Limits limits = limits_for(precision);
  const double margin =
      1 + kStandardErrors / std::sqrt(static_cast<double>(std::max<int64_t>(expected.size(), 1)));
  limits.healthy.rms *= margin;
  limits.failing.rms *= margin;

  const auto rounding = [=](Block block, const Block::Buffer& values) {
    return half_ulps(block, values, precision);
  };
  if (reruns.small.empty())
    return ErrorBound(rounding, limits).with_floor(expected);

  const auto measured = [&](Block block, const Block::Buffer& values) {
    Block::Buffer noise = rounding(block, values);
    const Block::Buffer movement = rms_movement(block, values, reruns.small);
    for (size_t i = 0; i < block.size; ++i)
      noise[i] = std::hypot(noise[i], movement[i]);
    return noise;
  };
  ErrorBound smooth = ErrorBound(measured, limits).stored(expected).with_floor(expected);
  if (reruns.large.empty())
    return smooth;

  const double least_step = kLeastStepGain * large_amplitude(precision);
  const double step_weight = kStepMargin / limits_for(precision).healthy.rms;
  const auto stepped = [&](Block block, const Block::Buffer& values) {
    Block::Buffer noise = smooth.noise(block, values);
    const Block::Buffer movement = rms_movement(block, values, reruns.large);
    for (size_t i = 0; i < block.size; ++i)
      if (movement[i] > least_step * noise[i])
        noise[i] = step_weight * movement[i];
    return noise;
  };
  return ErrorBound(stepped, limits).stored(expected).with_floor(expected);
}

ErrorBound ErrorBound::for_steps(const Tensor& expected, const Reruns& reruns) {
  if (reruns.small.empty())
    return for_tolerance({});
  int64_t flipped = 0;
  const auto reach = [&](Block block, const Block::Buffer& values) {
    Block::Buffer noise{};
    for (const std::vector<Tensor>* group : {&reruns.small, &reruns.large})
      for (const Tensor& rerun : *group) {
        const Block::Buffer moved = block.read(rerun);
        for (size_t i = 0; i < block.size; ++i)
          noise[i] = std::max(noise[i], error_between(moved[i], values[i]));
      }
    flipped += std::ranges::count_if(noise, [](double step) { return step > 0; });
    return noise;
  };
  ErrorBound bound = ErrorBound(reach, kHardLimits).stored(expected);
  bound.limits_.strays = flipped / kFlipsPerStray;
  return bound;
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
  return {
      [noise = std::move(noise)](Block block, const Block::Buffer&) { return block.read(noise); },
      limits};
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
  return {transformed(noise_, [=](double noise) { return noise * gain; }), limits};
}

Tensor ErrorBound::noise(const Tensor& expected) const {
  Tensor all(DType::Float64, {real_count(expected)});
  for_each_block(expected,
                 [&](Block block) { block.write(all, noise(block, block.read(expected))); });
  return all;
}

ErrorBound ErrorBound::with_floor(const Tensor& expected) const {
  double squares = 0;
  double count = 0;
  for_each_block(expected, [&](Block block) {
    const Block::Buffer values = block.read(expected);
    const Block::Buffer own = noise(block, values);
    for (size_t i = 0; i < block.size; ++i)
      if (std::abs(values[i]) < kSentinelMagnitude && own[i] < kSentinelMagnitude) {
        squares += own[i] * own[i];
        ++count;
      }
  });
  const double floor = count > 0 ? std::sqrt(squares / count) : 0;
  return {transformed(noise_, [=](double noise) { return std::max(noise, floor); }), limits_};
}

} // namespace culpa
