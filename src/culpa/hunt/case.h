// Confirming failures, also those that do not show every time or not on the first call. Counts
// decide how long they are looked for, so a slow back end gets the same report as a fast one.
#pragma once

#include <optional>
#include <string>

#include "culpa/finding/finding.h"
#include "culpa/hunt/prober.h"
#include "culpa/tensor/seeded_values.h"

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

/// Where in the user's model a culprit was found. For one inside a body, its nodes are the node
/// that holds it. `exposed` is empty unless the model's own outputs do not show the bug.
struct Site : Piece {
  /// The results at which it is grossly wrong.
  std::vector<ValueId> gross;
};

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
  /// It has no values unless the search found it against the target.
  Site site;
  /// Those that made values of the cut, in place of the user's.
  std::vector<SeededValues> generators;
};

/// Runs a cut alone in `attempts` fresh processes, against values that the reference computes anew
/// for it. Unset if it does not fail, or if the reference rejects it. If only some of the runs
/// fail, its rate is measured.
std::optional<Case> confirm(const Prober& prober, const Cut& cut, size_t attempts);

/// As `confirm`, for a failure that has come and gone with the nodes that were compiled beside it.
/// Its rate is reported even if it shows every time here, and its reproducer tries repeatedly.
std::optional<Case> confirm_as_flaky(const Prober& prober, const Cut& cut);

} // namespace culpa
