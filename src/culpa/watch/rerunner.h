#pragma once

#include "culpa/numerics/error_bound.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/watch/call.h"

namespace culpa {

/// Reruns the trusted side of one call on perturbed inputs, in float64 where it takes that, to see
/// how far rounding can move each result.
class Rerunner {
public:
  /// Requires that the call has a `rerun`.
  explicit Rerunner(const Call& call);

  /// Whether the trusted side could be rerun at all.
  bool is_measurable() const { return !unperturbed_.empty(); }
  void rerun_large();

  const Reruns& reruns(size_t result) const { return reruns_[result]; }
  /// The result as computed in float64 and then rounded, if it could be.
  std::optional<Tensor> precise(size_t result) const;

private:
  std::optional<std::vector<Tensor>> run(std::optional<PerturbationPlan> plan) const;
  void record(PerturbationPlan plan, std::vector<Tensor> Reruns::* group);

  const Call& call_;
  bool is_wide_ = true;
  /// The results of a rerun with no perturbation.
  std::vector<Tensor> unperturbed_;
  std::vector<Reruns> reruns_;
};

} // namespace culpa
