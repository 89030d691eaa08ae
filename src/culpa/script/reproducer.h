#pragma once

#include "culpa/script/guilty_ops.h"

namespace culpa::script {

/// A failure, and how to run the user's script so that it shows.
struct Failure {
  ScriptPlan plan;
  const TrialResult& result;
  /// Set if guilty ops were found.
  OpSearch* ops = nullptr;
};

/// Writes the folder of the report's one culprit, and runs its repro.py. The folder has a script of
/// its own if the guilty ops fail without the user's. If repro.py does not fail, the blame is unclear.
void write_reproducer(const Failure& failure, Report& report, Context& context);

} // namespace culpa::script
