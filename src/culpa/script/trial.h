#pragma once

#include "culpa/script/judge_event.h"
#include "culpa/script/recording.h"

namespace culpa::script {

/// One run of the script beside the reference.
struct Trial {
  ScriptPlan plan;
  /// The positions of the first and the last event to judge. Before the first, the run only has to
  /// keep to the reference's course.
  size_t first = 0;
  size_t last = SIZE_MAX;
  /// For each event, how long to wait before it.
  std::vector<double> delays;
  bool shows_progress = false;

  static Trial of_event(ScriptPlan plan, size_t position) {
    return {std::move(plan), position, position};
  }
};

struct TrialResult {
  std::optional<Difference> difference;
  /// The last event that was reached: its position, and the reference's.
  size_t position = 0;
  std::shared_ptr<const Event> expected;
  /// The first call after the last backward pass before that event.
  size_t first_call_of_step = 1;
  /// Why the run could not be followed to its end, if it could not.
  std::string stopped;

  Coverage coverage;
  ScriptRecord counts;
  bool is_random = false;
  BackendRecord target;
  std::vector<double> seconds;
  std::string printed;
  /// How far a printed number may be off, as a share of it.
  double rounding = 0;
  /// The run, where it stopped.
  std::unique_ptr<ScriptRun> run;

  /// Whether this has the failure that `other` has, in the same place.
  bool fails_like(const TrialResult& other) const {
    return difference && other.difference && position == other.position &&
           difference->is_like(*other.difference);
  }
};

/// Stops at the first difference. `result` is up to date even if this throws `Cancelled`.
void run_trial(const Trial& trial, Recording& reference, Context& context, TrialResult& result);
/// The same, with the run ended.
TrialResult run_trial(const Trial& trial, Recording& reference, Context& context);

/// Sets the result's difference from what it printed, or clears it.
void judge_printed(TrialResult& result, const PrintedText& expected);

} // namespace culpa::script
