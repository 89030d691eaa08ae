#pragma once

#include <mutex>

#include "culpa/graph/cut.h"
#include "culpa/numerics/judge_results.h"

namespace culpa {

/// The last cut that failed alone, with its noise. A culprit is run dozens of times, to confirm it
/// and to name its pass, and the perturbations are the same each time. Thread-safe.
class NoiseMemo {
public:
  struct Entry {
    Cut cut;
    ComparePolicy policy;
    NoiseReading after_small;
    NoiseReading after_large;
  };

  /// Null if it holds another cut.
  std::shared_ptr<const Entry> find(const Cut& cut, const ComparePolicy& policy) const {
    const std::scoped_lock lock(mutex_);
    const bool is_same = last_ && last_->policy.precision == policy.precision &&
                         last_->policy.allows_quantised_inputs == policy.allows_quantised_inputs &&
                         last_->policy.allows_tf32 == policy.allows_tf32 &&
                         last_->policy.weighted_bits == policy.weighted_bits &&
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
