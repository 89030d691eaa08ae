#pragma once

#include "culpa/numerics/noise.h"

namespace culpa {

/// How one value is moved.
struct PerturbationPlan {
  uint64_t seed = 0;
  /// 0 moves each element by -1, 0 or 1 units in the last place. Any other number moves each by
  /// that many, up or down, so a plan and its negation cross every threshold within that reach.
  double amplitude = 0;
  Rounding rounding;
};

/// Whether a value of this format is moved between reruns.
bool can_perturb(DType dtype);

/// The format of the perturbation for a value of this format.
inline DType perturbation_dtype(DType dtype) {
  return dtype == DType::Float64 ? dtype : DType::Float32;
}

/// What to add to `value` so that it moves as if it had been rounded to `precision` another way.
/// Exact elements stay: their significand's low half is zero, so no rounding made them.
Tensor make_perturbation(const Tensor& value, DType precision, PerturbationPlan plan);

/// False if a rerun with no perturbation is so far from `expected` that its program must compute
/// something else, whose noise says nothing. It may be in a wider format.
bool is_same_function(const Tensor& unperturbed, const Tensor& expected);

/// `expected`, moved as far as `rerun` has moved from the `unperturbed` run of the same program.
/// Where that run differs from `expected` the cause is not rounding, and must not count as noise.
Tensor rebased(const Tensor& rerun, const Tensor& unperturbed, const Tensor& expected);

} // namespace culpa
