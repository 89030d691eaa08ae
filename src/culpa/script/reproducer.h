#pragma once

#include "culpa/script/guilty_ops.h"

namespace culpa::script {

/// A failure, and how to run the user's script so that it shows.
struct ScriptFailure {
  ScriptPlan plan;
  const TrialResult& result;
};

/// Writes the folder of the report's one culprit, and runs its repro.py; if that does not fail, the
/// blame is unclear. The folder has a script of its own if the guilty `ops` fail so. Otherwise it
/// runs the user's script, and if there is none, no folder is written.
void write_reproducer(OpSearch* ops, const std::optional<ScriptFailure>& script, Report& report,
                      Context& context);

} // namespace culpa::script
