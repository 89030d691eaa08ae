#include "culpa/watch/rerunner.h"

#include <algorithm>

#include "culpa/compare/compare.h"
#include "culpa/numerics/blocks.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/numerics/precision.h"
#include "culpa/tensor/gather.h"

namespace culpa {
namespace {

/// A perturbed copy in `dtype`. It keeps gaps and overlaps, which a view may read.
Tensor perturbed_copy(const Tensor& input, DType dtype, RerunPlan plan, uint32_t id,
                      DType precision) {
  const Tensor original = has_negative_stride(input) ? input.contiguous() : input;
  const Tensor memory = span_view(original);
  Tensor copy = cast(memory, dtype);
  if (plan.size != PerturbationSize::Unperturbed) {
    const Tensor perturbation = plan.perturbation_for(memory, id, precision);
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

/// False if the reference misreads float64 inputs, or computes something else for them.
bool is_same_function(const Tensor& wide, const Tensor& expected) {
  constexpr double kWidestGap = 0.25;
  if (!is_continuous(expected.dtype()))
    return true;
  const Comparison gap = compare(cast(wide, expected.dtype()), expected, {});
  return gap.rms_error <= kWidestGap * gap.rms_expected;
}

} // namespace

const NoiseReading& Rerunner::measure(PerturbationSize size) {
  if (measured_ == PerturbationSize::Unperturbed)
    run_unperturbed();
  for (const PerturbationSize next : {PerturbationSize::Small, PerturbationSize::Large})
    if (reading_.is_measurable && measured_ < next && next <= size)
      for (const RerunPlan plan : noise_schedule(next))
        record(plan);
  measured_ = std::max(measured_, size);
  return reading_;
}

void Rerunner::run_unperturbed() {
  std::optional<std::vector<Tensor>> results = run({});
  is_wide_ = results && std::ranges::equal(*results, call_.expected, is_same_function);
  if (!is_wide_)
    results = run({});
  reading_ = {std::vector<Reruns>(call_.expected.size()), results.has_value()};
  unperturbed_ = results.value_or(std::vector<Tensor>());
  for (size_t k = 0; is_wide_ && k < unperturbed_.size(); ++k)
    reading_.outputs[k].precise = cast(unperturbed_[k], call_.expected[k].dtype());
}

void Rerunner::record(RerunPlan plan) {
  const std::optional<std::vector<Tensor>> results = run(plan);
  for (size_t k = 0; results && k < results->size(); ++k) {
    const Tensor& expected = call_.expected[k];
    // A step is taken by the rounded number, while a continuous result keeps its finer movement.
    const auto rounded = [&](const Tensor& result) {
      return is_continuous(expected.dtype()) ? result : cast(result, expected.dtype());
    };
    reading_.outputs[k].of(plan.size).push_back(
        rebased(rounded((*results)[k]), rounded(unperturbed_[k]), expected));
  }
}

std::optional<std::vector<Tensor>> Rerunner::run(RerunPlan plan) const {
  if (!call_.rerun && !call_.rerun_with_plan)
    return std::nullopt;
  std::vector<Tensor> inputs = call_.inputs;
  for (uint32_t id = 0; id < inputs.size(); ++id)
    if (Tensor& input = inputs[id]; can_perturb(input.dtype()) && input.size() > 0)
      input = perturbed_copy(input, is_wide_ ? DType::Float64 : input.dtype(), plan, id,
                             call_.precision);
  std::optional<std::vector<Tensor>> results =
      call_.rerun_with_plan ? call_.rerun_with_plan(inputs, plan) : call_.rerun(inputs);
  return results && std::ranges::equal(*results, call_.expected, fits) ? results : std::nullopt;
}

} // namespace culpa
