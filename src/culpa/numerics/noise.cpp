#include "culpa/numerics/noise.h"

#include <fmt/core.h>

#include "culpa/numerics/error_bound.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/random.h"
#include "culpa/support/text.h"

namespace culpa {

std::vector<RerunPlan> noise_schedule(PerturbationSize size) {
  if (size == PerturbationSize::Unperturbed)
    return {RerunPlan()};
  if (size == PerturbationSize::Small)
    return {{size, 0}, {size, 1}, {size, 2}, {size, 3}};
  // Each seed goes both ways, so that every threshold within reach is crossed.
  const bool is_first = size == PerturbationSize::Large;
  std::vector<RerunPlan> plans;
  for (uint64_t seed = is_first ? 4 : 6; seed < (is_first ? 6 : 12); ++seed)
    plans.insert(plans.end(), {{size, seed, 1}, {size, seed, -1}});
  return plans;
}

std::string describe(RerunPlan plan) {
  if (plan.size == PerturbationSize::Unperturbed)
    return "null";
  Strings amplitudes;
  for (const DType dtype :
       {DType::BFloat16, DType::Float16, DType::TFloat32, DType::Float32, DType::Float64})
    amplitudes.push_back(fmt::format(R"("{}": {})", name_of(dtype), large_amplitude(dtype)));
  return fmt::format(R"({{"seed": {}, "direction": {}, "amplitudes": {{{}}}}})", plan.seed,
                     plan.direction, join(amplitudes));
}

Tensor RerunPlan::perturbation_for(const Tensor& value, uint32_t id, DType precision,
                                   Rounding rounding) const {
  if (size == PerturbationSize::Unperturbed)
    return {perturbation_dtype(value.dtype()), value.shape()};
  const double amplitude = direction * large_amplitude(coarser(precision, value.dtype()));
  return make_perturbation(value, precision, {Random(seed << 32 | id).bits(), amplitude, rounding});
}

} // namespace culpa
