// Jobs on tensors that were saved elsewhere, or are to be.
#pragma once

#include "culpa/commands/job.h"

namespace culpa {

/// Throws `Error` unless the files that the job is to save can be written.
void check_saves(const HuntJob& job, const std::vector<fs::path>& in_use);

/// Runs the reference, and saves what the job asks for. The job's samples become those that ran.
/// Gives notes for the report.
Strings save_reference(HuntJob& job, const Model& model, HuntContext& context);

/// Runs the target, and holds it against the outputs that the job loads.
Report check_against_saved(const HuntJob& job, const Model& model, const Host& host,
                           HuntContext& context);

} // namespace culpa
