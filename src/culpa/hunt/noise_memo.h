#pragma once

#include <list>
#include <map>
#include <mutex>

#include "culpa/graph/cut.h"
#include "culpa/numerics/judge_results.h"

namespace culpa {

/// The noise of the last few cuts that were judged alone. A culprit is run dozens of times, and a
/// whole model several times, with the same perturbations each time. Thread-safe.
class NoiseMemo {
public:
  struct Readings {
    /// Held while they are measured, so that another thread waits and does not measure them too.
    std::mutex mutex;
    std::map<PerturbationSize, NoiseReading> by_size;
  };

  /// Empty for a cut that is new.
  std::shared_ptr<Readings> readings_of(const Cut& cut, const ComparePolicy& policy);

private:
  struct Entry {
    /// Weak, since the values of a sample are large, and go when the next one is examined.
    std::weak_ptr<const Values> values;
    /// With no values.
    Cut cut;
    ComparePolicy policy;
    std::shared_ptr<Readings> readings;
  };

  std::mutex mutex_;
  /// The most recently used is first.
  std::list<Entry> entries_;
};

} // namespace culpa
