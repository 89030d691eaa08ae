// A folder of models, as in a compiler team's nightly run.
#pragma once

#include "culpa/commands/job.h"

namespace culpa {

/// Gives `run_one` a job for each model under the folder that `job` names, merges the reports, and
/// groups their culprits by bug. A model that cannot be done is listed. Throws `Error` if none can.
Report run_on_folder(const Job& job, const Frontends& frontends, Progress& progress,
                     const std::function<Report(Job)>& run_one);

} // namespace culpa
