#include "culpa/numerics/noise.h"

#include "culpa/numerics/error_bound.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/random.h"

namespace culpa {

std::vector<RerunPlan> noise_schedule(PerturbationSize size) {
  if (size == PerturbationSize::Small)
    return {{size, 0}, {size, 1}, {size, 2}, {size, 3}};
  // Each seed goes both ways, so that every threshold within reach is crossed.
  if (size == PerturbationSize::Large)
    return {{size, 4, 1}, {size, 4, -1}, {size, 5, 1}, {size, 5, -1}};
  return {RerunPlan()};
}

Tensor RerunPlan::perturbation_for(const Tensor& value, uint32_t id, DType precision) const {
  if (size == PerturbationSize::Unperturbed)
    return {perturbation_dtype(value.dtype()), value.shape()};
  const double amplitude = direction * large_amplitude(coarser(precision, value.dtype()));
  return make_perturbation(value, precision, {Random(seed << 32 | id).bits(), amplitude});
}

} // namespace culpa
