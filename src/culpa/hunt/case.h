#pragma once

#include <optional>

#include "culpa/hunt/prober.h"

namespace culpa {

/// A culprit that has been seen to fail alone, with all that it takes to run it again.
struct Case {
  /// For the model that it lies in, which may be the body of a node. It has no cache.
  Prober prober;
  Cut cut;
  /// It has evidence.
  Outcome outcome;
  Finding finding;
  /// Repeats of one bug share this.
  std::string family;
};

/// Runs a piece alone, in fresh processes, against values that the reference computes anew for it.
/// Unset if it does not fail, or if the reference rejects it. A flaky one has its rate measured,
/// which takes up to `attempts` tries to notice.
std::optional<Case> confirm(const Prober& prober, const Cut& cut, size_t attempts);

/// As `confirm`, for a failure that has come and gone with its surroundings. Its rate is reported
/// even if it shows every time here, and its reproducer tries repeatedly.
std::optional<Case> confirm_erratic(const Prober& prober, const Cut& cut);

} // namespace culpa
