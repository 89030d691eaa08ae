#include "culpa/watch/rerunner.h"

#include <algorithm>

#include "culpa/compare/compare.h"
#include "culpa/numerics/blocks.h"
#include "culpa/numerics/judge.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/numerics/precision.h"
#include "culpa/numerics/summation.h"
#include "culpa/tensor/gather.h"

namespace culpa {
namespace {

/// A perturbed copy in `dtype`. It keeps gaps and overlaps, which a view may read.
Tensor perturbed_copy(const Tensor& input, DType dtype, RerunPlan plan, uint32_t id,
                      DType precision, Rounding rounding = {}) {
  const Tensor original = has_negative_stride(input) ? input.contiguous() : input;
  const Tensor memory = span_view(original);
  Tensor copy = cast(memory, dtype);
  if (plan.size != PerturbationSize::Unperturbed) {
    const Tensor perturbation = plan.perturbation_for(memory, id, precision, rounding);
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

/// Halves one element near the middle of a copy that `perturbed_copy` made.
void change_one_element(const Tensor& copy) {
  Tensor memory = span_view(copy);
  // Away from the very middle, which is the corner of an image in an even batch.
  const int64_t first = memory.size() * 3 / 7;
  const Block block{first, std::min<size_t>(memory.size() - first, Block::kCapacity)};
  Block::Buffer numbers = block.read(memory);
  const auto size = [](double number) {
    return std::abs(number) < kSentinelMagnitude ? std::abs(number) : 0;
  };
  *std::ranges::max_element(std::span(numbers).first(block.size), {}, size) /= 2;
  block.write(memory, numbers);
}

} // namespace

const NoiseReading& Rerunner::measure(PerturbationSize size) {
  if (measured_ == PerturbationSize::Unperturbed)
    run_unperturbed();
  for (const PerturbationSize next : kPerturbationSizes)
    if (reading_.is_measurable && measured_ < next && next <= size)
      for (const RerunPlan plan : noise_schedule(next))
        record(plan);
  measured_ = std::max(measured_, size);
  return reading_;
}

void Rerunner::run_unperturbed() {
  std::optional<std::vector<Tensor>> results = run(inputs_for({}));
  // A reference may misread float64 inputs, or compute something else for them.
  is_wide_ = results && std::ranges::equal(*results, call_.expected, is_same_function);
  if (!is_wide_)
    results = run(inputs_for({}));
  reading_ = {std::vector<Reruns>(call_.expected.size()), results.has_value()};
  unperturbed_ = results.value_or(std::vector<Tensor>());
  for (size_t k = 0; is_wide_ && k < unperturbed_.size(); ++k)
    reading_.outputs[k].precise = cast(unperturbed_[k], call_.expected[k].dtype());
  if (reading_.is_measurable)
    find_rounding();
}

// The ops inside a call are not known, but an experiment shows how long its sums are: if one of n
// inputs changes c of r results, then each result has about n * c / r terms.
void Rerunner::find_rounding() {
  rounding_.resize(unperturbed_.size());
  const auto float_count = [](const Tensor& input) {
    return can_perturb(input.dtype()) ? input.size() : 0;
  };
  const auto largest = std::ranges::max_element(call_.inputs, {}, float_count);
  if (largest == call_.inputs.end() || float_count(*largest) == 0)
    return;
  std::optional<std::vector<Tensor>> changed;
  if (largest->size() > kLongestShortSum) {
    const std::vector<Tensor> inputs = inputs_for({});
    change_one_element(inputs[largest - call_.inputs.begin()]);
    changed = run(inputs);
  }
  for (size_t k = 0; k < rounding_.size(); ++k) {
    const Tensor& before = unperturbed_[k];
    // Atomics change the last digits of a float64 result from run to run.
    const int64_t reach = changed && same_type((*changed)[k], before)
                              ? compare((*changed)[k], before, {.rtol = 0x1p-40}).mismatches
                              : 0;
    const int64_t terms = largest->size() * reach / std::max<int64_t>(before.size(), 1);
    // A function of each single number may well be a sigmoid. Where all the numbers are small, only
    // one that levels off as a tanh does is excused, so that expm1 and sinh are held to every
    // digit.
    const bool may_saturate = call_.inputs.size() == 1 && terms <= 1 &&
                              before.shape() == largest->shape() &&
                              (compare(*largest, *largest, {}).rms_expected >= 1 || levels_off(k));
    rounding_[k] = {summation_gain(terms, *largest), may_saturate};
  }
}

bool Rerunner::levels_off(size_t result) const {
  const auto value_at = [&](double number) {
    const std::vector<Tensor> inputs = inputs_for({});
    Tensor memory = span_view(inputs.front());
    Block::Buffer numbers;
    numbers.fill(number);
    for_each_block(memory, [&](Block block) { block.write(memory, numbers); });
    double value = NAN;
    if (const std::optional<std::vector<Tensor>> results = run(inputs))
      load((*results)[result], 0, std::span(&value, 1));
    return value;
  };
  constexpr double kFar = 40;
  const double low = value_at(-kFar), high = value_at(kFar);
  return low != high && high == value_at(2 * kFar) && low == value_at(-2 * kFar);
}

void Rerunner::record(RerunPlan plan) {
  const std::optional<std::vector<Tensor>> results = run(inputs_for(plan), plan);
  for (size_t k = 0; results && k < results->size(); ++k) {
    const Tensor& expected = call_.expected[k];
    // A step is taken by the rounded number, while a continuous result keeps its finer movement.
    const auto rounded = [&](const Tensor& result) {
      return is_continuous(expected.dtype()) ? result : cast(result, expected.dtype());
    };
    Tensor result = (*results)[k];
    if (!rounding_[k].is_plain() && can_perturb(expected.dtype()) && result.size() > 0)
      result = perturbed_copy(result.contiguous(), result.dtype(), plan, call_.inputs.size() + k,
                              coarser(call_.precision, expected.dtype()), rounding_[k]);
    reading_.outputs[k].of(plan.size).push_back(
        rebased(rounded(result), rounded(unperturbed_[k]), expected));
  }
}

std::vector<Tensor> Rerunner::inputs_for(RerunPlan plan) const {
  std::vector<Tensor> inputs = call_.inputs;
  for (uint32_t id = 0; id < inputs.size(); ++id)
    if (Tensor& input = inputs[id]; can_perturb(input.dtype()) && input.size() > 0)
      input = perturbed_copy(input, is_wide_ ? DType::Float64 : input.dtype(), plan, id,
                             call_.precision);
  return inputs;
}

std::optional<std::vector<Tensor>> Rerunner::run(std::span<const Tensor> inputs,
                                                 RerunPlan plan) const {
  if (!call_.rerun && !call_.rerun_with_plan)
    return std::nullopt;
  std::optional<std::vector<Tensor>> results =
      call_.rerun_with_plan ? call_.rerun_with_plan(inputs, plan) : call_.rerun(inputs);
  return results && std::ranges::equal(*results, call_.expected, fits) ? results : std::nullopt;
}

} // namespace culpa
