#pragma once

#include "culpa/script/guilty_ops.h"
#include "culpa/script/stage.h"

namespace culpa::script {

/// Learns all that the report says of a failure. Each step adds to the finding, so that a hunt
/// which is interrupted keeps what it knows.
class Explanation {
public:
  Explanation(ScriptPlan plan, const TrialResult& failure, Recording& reference, Context& context)
      : plan_(std::move(plan)), failure_(failure), reference_(reference), context_(context) {}

  /// The report's one culprit is the failure.
  void add_to(Report& report);

private:
  std::shared_ptr<ScriptRun> capture_graphs();
  void find_fewest_calls(Finding& finding);
  void find_cure(Report& report, OpSearch& ops);
  bool try_as_cure(const std::string& name, Report& report, OpSearch& ops);
  bool shows_bug(const ScriptPlan& plan);

  /// The script as the user runs it, and then with as few calls compiled as show the bug.
  ScriptPlan plan_;
  std::optional<ScriptPlan> smallest_;
  const TrialResult& failure_;
  Recording& reference_;
  Context& context_;
  Stage stage_;
  /// The bug needs an earlier call, or an earlier run.
  bool needs_history_ = false;
};

} // namespace culpa::script
