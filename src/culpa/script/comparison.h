#pragma once

#include "culpa/script/trial.h"

namespace culpa::script {

/// Is given a report whose one culprit is the failure, and adds what it can learn of that.
using Explain = std::function<void(Report&, const TrialResult& failure, Recording& reference)>;

/// Runs a trial, makes sure that any difference is due to compiling, and gives the verdict.
Report compare_runs(const Trial& trial, Context& context, const Explain& explain = {});

/// Throws `Error` unless a script can be hunted on this target.
void require_inductor(const Spec& target);

} // namespace culpa::script
