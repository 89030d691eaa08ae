#pragma once

#include "culpa/numerics/error_bound.h"
#include "culpa/script/printed.h"
#include "culpa/script/script_run.h"

namespace culpa::script {

/// The first thing in which a run parts from the reference.
struct Difference {
  /// Its kind, and its message or mismatch.
  Finding finding;
  /// For a wrong value: the right one, and what it was held to.
  std::optional<std::pair<Tensor, ErrorBound>> bound;
  std::optional<PrintedText::Difference> printed;
  /// It raised, crashed, hung or ran out of memory.
  bool is_failure_to_run = false;
  /// It did one of those but raise.
  bool ends_process = false;

  /// Whether both may be one bug.
  bool is_like(const Difference& other) const;
};

/// What is learnt from events that do not differ.
struct Coverage {
  size_t checked_values = 0;
  /// The events whose values could not be judged, or whose noise could not be measured.
  size_t unjudged_events = 0;
  std::vector<Unchecked> unchecked;
  double sensitivity = 0;
};

/// Gives the run that can measure the expected event's noise. It is called only if that is needed.
using NoiseServer = std::function<ScriptRun&()>;

/// Compares where the events lie in the script, and whether they raise.
std::optional<Difference> judge_course(const Event& actual, const Event& expected);

/// Compares all of the events.
std::optional<Difference> judge_event(const Event& actual, const Event& expected,
                                      const NoiseServer& reference, const Tolerances& tolerances,
                                      Coverage& coverage);

} // namespace culpa::script
