#include "culpa/watch/rerunner.h"

#include <algorithm>

#include "culpa/numerics/blocks.h"
#include "culpa/numerics/precision.h"
#include "culpa/tensor/gather.h"

namespace culpa {
namespace {

constexpr uint64_t kSmallReruns = 4;
constexpr uint64_t kLargePairs = 2;

/// A copy in `dtype`, perturbed if there is a plan. It keeps gaps and overlaps, which a view may
/// read.
Tensor moved(const Tensor& input, DType dtype, DType precision,
             std::optional<PerturbationPlan> plan) {
  const Tensor original = has_negative_stride(input) ? input.contiguous() : input;
  const Tensor memory = span_view(original);
  Tensor copy = cast(memory, dtype);
  if (plan) {
    const Tensor perturbation = make_perturbation(memory, precision, *plan);
    for_each_block(memory, [&](Block block) {
      Block::Buffer numbers = block.read(memory);
      const Block::Buffer steps = block.read(perturbation);
      for (size_t i = 0; i < block.size; ++i)
        numbers[i] += steps[i];
      block.write(copy, numbers);
    });
  }
  return {copy.storage(), 0, dtype, original.shape(), original.strides()};
}

bool fits(const Tensor& result, const Tensor& expected) {
  return result.shape() == expected.shape() &&
         is_complex(result.dtype()) == is_complex(expected.dtype());
}

/// A function that misreads float64 inputs, or takes another path for them, gives no rounding.
bool is_akin(const Tensor& wide, const Tensor& expected) {
  constexpr double kWidestGap = 0.25;
  if (!is_continuous(expected.dtype()))
    return true;
  const Comparison gap = compare(cast(wide, expected.dtype()), expected, {});
  return gap.rms_error <= kWidestGap * gap.rms_expected;
}

} // namespace

Rerunner::Rerunner(const Call& call) : call_(call), reruns_(call.expected.size()) {
  std::optional<std::vector<Tensor>> still = run(std::nullopt);
  if (!still || !std::ranges::equal(*still, call.expected, is_akin)) {
    is_wide_ = false;
    still = run(std::nullopt);
  }
  if (!still)
    return;
  unperturbed_ = std::move(*still);
  for (uint64_t seed = 1; seed <= kSmallReruns; ++seed)
    record({seed}, &Reruns::small);
  // The trusted side's own rounding shows cancellation within the call, which no perturbation
  // reaches.
  for (size_t k = 0; k < reruns_.size(); ++k)
    if (const std::optional<Tensor> wide = precise(k); wide && !reruns_[k].small.empty())
      reruns_[k].small.push_back(*wide);
}

void Rerunner::rerun_large() {
  DType precision = call_.precision;
  for (const Tensor& input : call_.inputs)
    if (can_perturb(input.dtype()))
      precision = coarser(precision, input.dtype());
  for (uint64_t pair = 1; pair <= kLargePairs && is_measurable(); ++pair)
    for (const double direction : {1, -1})
      record({kSmallReruns + pair, direction * large_amplitude(precision)}, &Reruns::large);
}

std::optional<Tensor> Rerunner::precise(size_t result) const {
  if (!is_wide_ || !is_measurable())
    return std::nullopt;
  return cast(unperturbed_[result], call_.expected[result].dtype());
}

std::optional<std::vector<Tensor>> Rerunner::run(std::optional<PerturbationPlan> plan) const {
  std::vector<Tensor> inputs = call_.inputs;
  for (Tensor& input : inputs) {
    if (plan)
      plan->seed = plan->seed * 31 + 1;
    if (can_perturb(input.dtype()) && input.size() > 0)
      input = moved(input, is_wide_ ? DType::Float64 : input.dtype(), call_.precision, plan);
  }
  std::optional<std::vector<Tensor>> results = call_.rerun(inputs);
  return results && std::ranges::equal(*results, call_.expected, fits) ? results : std::nullopt;
}

void Rerunner::record(PerturbationPlan plan, std::vector<Tensor> Reruns::* group) {
  const std::optional<std::vector<Tensor>> results = run(plan);
  for (size_t k = 0; results && k < results->size(); ++k) {
    const Tensor& expected = call_.expected[k];
    // A step is taken by the rounded number, while a continuous result keeps its finer movement.
    const auto rounded = [&](const Tensor& result) {
      return is_continuous(expected.dtype()) ? result : cast(result, expected.dtype());
    };
    (reruns_[k].*group)
        .push_back(rebased(rounded((*results)[k]), rounded(unperturbed_[k]), expected));
  }
}

} // namespace culpa
