#pragma once

#include "culpa/numerics/tolerances.h"

namespace culpa {

/// What results are held to. The defaults are a hunt's, and the functions below give every other
/// job's.
struct ComparePolicy {
  /// What decides where the user gave no tolerance.
  enum class Basis : uint8_t {
    /// The measured noise. If that cannot be measured, a result passes within torch.testing's
    /// default tolerance and is unchecked beyond it, since the error of many ops may well be
    /// larger.
    NoiseOrUnchecked,
    /// The same, but beyond that tolerance it fails, since the tolerance was made for single ops.
    NoiseOrDefaultTolerance,
    /// torch.testing's default tolerance alone.
    DefaultTolerance,
    /// A float result fails only on its type, a NaN or an infinity, and is otherwise unchecked.
    NonFiniteOnly,
  };

  /// The widest format that floats are taken to be computed in.
  DType precision = DType::Float64;
  Tolerances tolerances;
  Basis basis = Basis::NoiseOrUnchecked;
  /// Whether a wrong shape is unchecked if perturbations change a shape on the reference too.
  bool allows_unstable_shapes = true;
  /// Whether a result may pass on statistics that take one vectorised pass. Its scores are then
  /// upper bounds.
  bool allows_quick_pass = false;

  /// Hooks and golden tests judge very many calls. Both sides of one call get the same inputs, so
  /// no earlier rounding can explain a different shape.
  static ComparePolicy for_call(DType precision, const Tolerances& tolerances) {
    return {.precision = precision,
            .tolerances = tolerances,
            .basis = Basis::NoiseOrDefaultTolerance,
            .allows_unstable_shapes = false,
            .allows_quick_pass = true};
  }
  /// Saved tensors come with no program that could be rerun.
  static ComparePolicy for_saved_values(const Tolerances& tolerances) {
    return {.tolerances = tolerances, .basis = Basis::DefaultTolerance};
  }
  /// A converted model loses accuracy on purpose, and only its user knows how much is too much.
  static ComparePolicy for_conversion(const Tolerances& tolerances) {
    return {.tolerances = tolerances, .basis = Basis::NonFiniteOnly};
  }
};

} // namespace culpa
