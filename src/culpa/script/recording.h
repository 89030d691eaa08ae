#pragma once

#include <deque>

#include "culpa/script/printed.h"
#include "culpa/script/script_run.h"

namespace culpa::script {

/// The events of a script with no compiling, made when they are asked for. The latest are kept, as
/// far as the disk budget goes; for an earlier one, the script runs anew.
class Recording {
public:
  Recording(Context& context, const ScriptPlan& plan);

  /// Positions count from 0. Throws `Error` if the script fails.
  std::shared_ptr<const Event> event(size_t position);
  /// The run, stopped at that event.
  ScriptRun& run_at(size_t position);
  /// Requires that the last event has been asked for.
  PrintedText& printed() { return printed_.value(); }

private:
  void restart();
  void advance();

  Context& context_;
  ScriptPlan plan_;
  std::optional<ScriptRun> run_;
  /// How many events the run has reached.
  size_t count_ = 0;
  std::deque<std::shared_ptr<const Event>> kept_;
  size_t kept_bytes_ = 0;
  std::optional<PrintedText> printed_;
};

} // namespace culpa::script
