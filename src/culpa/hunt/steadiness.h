// Failures that do not show every time, or not on the first call.
#pragma once

#include <optional>

#include "culpa/hunt/prober.h"

namespace culpa {

/// Enough to notice a failure that shows one time in three, in all but 1 hunt in 243.
inline constexpr size_t kConfirmations = 6;

struct Steadiness {
  /// The first failure that was seen, if any.
  std::optional<Outcome> failure;
  /// The call on which it shows.
  size_t call = 1;
  /// Unset if it showed every time.
  std::optional<Flakiness> flaky;
  double seconds_each = 0;

  /// Has `prober` try hard enough to see this failure.
  void equip(Prober& prober) const;
};

/// Counts how often a cut fails in a dozen fresh processes: more if it seldom does, and fewer if
/// they are slow.
Steadiness measure_steadiness(const Prober& prober, const Cut& cut);

/// Runs a cut that failed in up to `attempts` fresh processes, fewer where they are slow, and
/// measures its rate if any of them passes.
Steadiness retry_failure(const Prober& prober, const Cut& cut, size_t attempts);

/// Runs a cut that passed again, for up to `seconds`. Gives a failure if one shows.
std::optional<Outcome> retry_pass(const Prober& prober, const Cut& cut, double seconds_each,
                                  double seconds);

} // namespace culpa
