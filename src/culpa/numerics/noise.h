// The noise of a result is how far rounding alone can move it. It is measured by rerunning the
// reference with perturbed values, on the one schedule that this file sets.
#pragma once

#include <array>
#include <optional>

#include "culpa/tensor/tensor.h"

namespace culpa {

enum class PerturbationSize : uint8_t {
  /// The rerun that the others are compared with.
  Unperturbed,
  /// Up to one unit in the last place.
  Small,
  /// As far as a back end may be off without failing. This finds the steps, such as a comparison or
  /// a quantisation, that a healthy back end may flip though a few small reruns did not.
  Large,
  /// The same size with further seeds, for a result whose grade hangs on steps that no rerun
  /// flipped.
  LargeAgain,
};

/// In the order in which they are tried.
inline constexpr std::array kPerturbationSizes = {PerturbationSize::Small, PerturbationSize::Large,
                                                  PerturbationSize::LargeAgain};

/// How an op's result is rounded, where that is more than once in its last place.
struct Rounding {
  /// How many times more, as for a long sum.
  double gain = 1;
  /// Whether it may be off by `tail_error` however small it is, as a sigmoid's result may.
  bool is_absolute = false;
  /// Whether even a round number is moved.
  bool moves_exact = false;

  bool is_plain() const { return gain == 1 && !is_absolute; }
};

/// One rerun of the reference.
struct RerunPlan {
  PerturbationSize size = PerturbationSize::Unperturbed;
  uint64_t seed = 0;
  /// 1 or -1 for a large rerun, and otherwise 0.
  int direction = 0;

  /// What to add to `value`. Values with different ids move independently.
  Tensor perturbation_for(const Tensor& value, uint32_t id, DType precision,
                          Rounding rounding = {}) const;
};

/// As JSON, for a reference that perturbs its own values: _observe/perturbation.py reads it.
std::string describe(RerunPlan plan);

/// The reruns to make with perturbations of one size.
std::vector<RerunPlan> noise_schedule(PerturbationSize size);

/// What the reruns gave for one result. Every tensor has the result's shape and dtype.
struct Reruns {
  std::vector<Tensor> small;
  std::vector<Tensor> large;
  /// The result as computed in float64 and then rounded, if the reference can do that.
  std::optional<Tensor> precise;

  std::vector<Tensor>& of(PerturbationSize size) {
    return size >= PerturbationSize::Large ? large : small;
  }
};

/// What the reruns of one program gave.
struct NoiseReading {
  /// One for each of its results.
  std::vector<Reruns> outputs;
  /// Whether the reference could be rerun at all.
  bool is_measurable = true;
  /// Whether a perturbation changed a shape, as when a length is rounded the other way.
  bool is_unstable = false;
};

} // namespace culpa
