// Failures that do not show every time, or not on the first call. Counts decide how long they are
// looked for, never time, so a slow back end gets the same report as a fast one.
#pragma once

#include <optional>

#include "culpa/hunt/prober.h"

namespace culpa {

/// A failure that shows one time in three shows this often in a row in 1 hunt of 729.
inline constexpr size_t kConfirmations = 6;

/// What came of running one cut in several fresh processes.
struct FailureRate {
  /// The failure that showed on the earliest call, if any showed.
  std::optional<Outcome> failure;
  size_t failures = 0;
  size_t attempts = 0;

  bool is_flaky() const { return failures < attempts; }
  /// How hard a probe must try in order to see this failure.
  RetryPolicy retry_policy() const;
};

/// Runs a cut a dozen times, or more if it has not failed by then.
FailureRate measure_failure_rate(const Prober& prober, const Cut& cut);

/// Runs a cut that failed up to `attempts` more times, and measures its rate if any run passes.
FailureRate repeat_failure(const Prober& prober, const Cut& cut, size_t attempts);

/// In how many fresh processes a model must pass: what the user asked for, else a default.
size_t attempts_for_a_pass(const Prober& prober);

} // namespace culpa
