#pragma once

#include <functional>
#include <vector>

#include "culpa/compare/compare.h"
#include "culpa/numerics/blocks.h"

namespace culpa {

/// Error as a multiple of noise: over the whole tensor, and at its worst element.
struct Score {
  double rms = 0;
  double worst = 0;
};

struct Limits {
  /// Past this a result is suspect.
  Score healthy;
  /// Past this it fails.
  Score failing;
  /// How many elements may be past `failing.worst` all the same.
  int64_t strays = 0;
};

Limits limits_for(DType precision);

/// One result of the reference, rerun with perturbations. Every tensor has the result's shape and
/// dtype.
struct Reruns {
  /// Perturbed by up to one unit in the last place.
  std::vector<Tensor> small;
  /// Perturbed by `large_amplitude`. These find the steps, such as a comparison or a quantisation,
  /// that a healthy back end may flip though a few small reruns did not.
  std::vector<Tensor> large;
};

/// As far as a back end may move a value without failing, in units in the last place.
double large_amplitude(DType precision);

/// How far each element of a result may lie from the expected one: its noise, and the limits on
/// error as a multiple of that. An infinite noise excuses anything, a NaN included.
class ErrorBound {
public:
  /// The noise that rounding to `precision` causes. With no reruns it is a lower bound: half a unit
  /// in the last place. A format that is not continuous may differ only where reruns did.
  static ErrorBound for_rounding(const Tensor& expected, DType precision,
                                 const Reruns& reruns = {});
  static ErrorBound for_tolerance(Tolerance tolerance);
  /// `noise` holds one number for each real number of the result.
  static ErrorBound from_noise(Tensor noise, Limits limits);

  const Limits& limits() const { return limits_; }
  Block::Buffer noise(Block block, const Block::Buffer& expected) const {
    return noise_(block, expected);
  }
  /// All the noise, as a float64 vector for `from_noise`.
  Tensor noise(const Tensor& expected) const;

private:
  using Source = std::function<Block::Buffer(Block, const Block::Buffer&)>;
  ErrorBound(Source noise, Limits limits) : noise_(std::move(noise)), limits_(limits) {}

  /// Raises each element's noise to the RMS noise of the tensor. An element near zero is often a
  /// difference of large terms, and carries their rounding.
  ErrorBound with_floor(const Tensor& expected) const;
  /// Computes the noise once, and lets go of the reruns.
  ErrorBound stored(const Tensor& expected) const { return from_noise(noise(expected), limits_); }

  static ErrorBound for_steps(const Tensor& expected, const Reruns& reruns);

  Source noise_;
  Limits limits_;
};

} // namespace culpa
