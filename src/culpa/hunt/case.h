#pragma once

#include <optional>
#include <string>

#include "culpa/finding/finding.h"
#include "culpa/hunt/flakiness.h"

namespace culpa {

/// A subgraph that has been seen to fail alone, with all that it takes to run it again.
struct Case {
  /// For the model that it lies in, which may be the body of a node. It has no cache.
  Prober prober;
  Cut cut;
  /// It has evidence.
  Outcome outcome;
  Finding finding;
  /// The runs that confirmed it.
  FailureRate rate;
  /// Repeats of one bug share this.
  std::string group;
};

/// Runs a cut alone in `attempts` fresh processes, against values that the reference computes anew
/// for it. Unset if it does not fail, or if the reference rejects it. If only some of the runs
/// fail, its rate is measured.
std::optional<Case> confirm(const Prober& prober, const Cut& cut, size_t attempts);

/// As `confirm`, for a failure that has come and gone with the nodes that were compiled beside it.
/// Its rate is reported even if it shows every time here, and its reproducer tries repeatedly.
std::optional<Case> confirm_as_flaky(const Prober& prober, const Cut& cut);

} // namespace culpa
