#pragma once

#include <functional>

#include "culpa/compare/compare.h"
#include "culpa/numerics/blocks.h"
#include "culpa/numerics/noise.h"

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

/// As far as a back end may move a value without failing, in units in the last place.
double large_amplitude(DType precision);

/// How far each element of a result may lie from the expected one: its noise, and the limits on
/// error as a multiple of that. An infinite noise allows anything, a NaN included.
class ErrorBound {
public:
  /// The noise that rounding to `precision` causes. With no reruns it is a lower bound: half a unit
  /// in the last place. A format that is not continuous may differ only where reruns did.
  static ErrorBound for_rounding(const Tensor& expected, DType precision, Reruns reruns = {});
  static ErrorBound for_tolerance(Tolerance tolerance);
  /// `noise` holds one number for each real number of the result.
  static ErrorBound from_noise(Tensor noise, Limits limits);

  /// The same bound for a back end that computes in `to`, where it was measured for `from`.
  ErrorBound rescaled(DType from, DType to) const;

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
