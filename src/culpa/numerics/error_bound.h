#pragma once

#include <cmath>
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
  /// How many elements may be past `failing.worst` all the same, as steps that noise can flip
  /// though no rerun did, and the largest error that such an element may have.
  int64_t strays = 0;
  double largest_stray = 0;
  /// How far from 1 a factor that is common to all elements may be.
  double factor = HUGE_VAL;
};

/// The least-squares factor from the expected values to the actual ones, weighted by noise. It
/// shows an error of scale that is too small to show in any one element.
class CommonFactor {
public:
  void add(double actual, double expected, double noise) {
    const double signal = expected / noise, product = (actual - expected) / noise * signal;
    if (std::isfinite(product)) {
      products_ += product;
      squares_ += signal * signal;
    }
  }
  /// The factor, less 1.
  double excess() const { return squares_ > 0 ? products_ / squares_ : 0; }
  double standard_error() const { return 1 / std::sqrt(squares_); }

private:
  double products_ = 0;
  double squares_ = 0;
};

/// Gives the noise of a block of elements, from their expected values.
using NoiseSource = std::function<Block::Buffer(Block, const Block::Buffer&)>;

Limits limits_for(DType precision);

/// As far as a back end may move a value without failing, in units in the last place.
double large_amplitude(DType precision);

/// How far each element of a result may lie from the expected one: its noise, and the limits on
/// error as a multiple of that. An infinite noise allows anything, a NaN included.
class ErrorBound {
public:
  /// The noise that rounding to `precision` causes. With no reruns it is a lower bound: half a unit
  /// in the last place. A format that is not continuous may differ only where reruns did.
  static ErrorBound for_rounding(const Tensor& expected, DType precision,
                                 const Reruns& reruns = {});
  /// For integers that stand for real numbers, whose large reruns have flipped every step.
  static ErrorBound for_quantised(const Tensor& expected, const Reruns& reruns);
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
  ErrorBound(NoiseSource noise, Limits limits) : noise_(std::move(noise)), limits_(limits) {}

  static ErrorBound for_steps(const Tensor& expected, const Reruns& reruns);

  NoiseSource noise_;
  Limits limits_;
};

} // namespace culpa
