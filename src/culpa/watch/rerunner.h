#pragma once

#include "culpa/numerics/noise.h"
#include "culpa/watch/call.h"

namespace culpa {

/// Reruns the reference of one call on perturbed inputs, in float64 where it takes that, to see
/// how far rounding can move each result.
class Rerunner {
public:
  explicit Rerunner(const Call& call) : call_(call) {}

  /// Makes the reruns up to `size` that are not made yet.
  const NoiseReading& measure(PerturbationSize size);
  const NoiseReading& reading() const { return reading_; }

private:
  void run_unperturbed();
  void find_rounding();
  /// Whether a result of an elementwise call takes one value far below zero and another far above.
  bool levels_off(size_t result) const;
  void record(RerunPlan plan);
  std::vector<Tensor> inputs_for(RerunPlan plan) const;
  std::optional<std::vector<Tensor>> run(std::span<const Tensor> inputs, RerunPlan plan = {}) const;

  const Call& call_;
  /// Whether the reruns are in float64.
  bool is_wide_ = true;
  std::vector<Tensor> unperturbed_;
  /// One for each result.
  std::vector<Rounding> rounding_;
  PerturbationSize measured_ = PerturbationSize::Unperturbed;
  NoiseReading reading_;
};

} // namespace culpa
