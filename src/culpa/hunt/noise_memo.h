#pragma once

#include <mutex>

#include "culpa/graph/cut.h"
#include "culpa/numerics/error_bound.h"

namespace culpa {

/// How far perturbations moved the outputs of one cut.
struct NoiseReading {
  /// One for each output.
  std::vector<Reruns> outputs;
  /// Whether the reference could run the perturbed cut at all.
  bool is_measurable = true;
  /// Whether a rerun changed a shape, as when a rounded length flips.
  bool is_unstable = false;
};

/// The last cut that failed alone, with its noise. A culprit is run dozens of times, to confirm it
/// and to name its pass, and the perturbations are the same each time. Thread-safe.
class NoiseMemo {
public:
  struct Entry {
    Cut cut;
    DType precision = DType::Float64;
    NoiseReading after_small;
    NoiseReading after_large;
  };

  /// Null if it holds another cut.
  std::shared_ptr<const Entry> find(const Cut& cut, DType precision) const {
    const std::scoped_lock lock(mutex_);
    const bool is_same = last_ && last_->precision == precision &&
                         last_->cut.values == cut.values && last_->cut.dynamic == cut.dynamic &&
                         last_->cut.nodes == cut.nodes && last_->cut.outputs == cut.outputs;
    return is_same ? last_ : nullptr;
  }

  void keep(Entry entry) {
    const std::scoped_lock lock(mutex_);
    last_ = std::make_shared<const Entry>(std::move(entry));
  }

private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Entry> last_;
};

} // namespace culpa
