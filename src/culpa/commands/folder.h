// A folder of models, as in a compiler team's nightly run.
#pragma once

#include "culpa/commands/job.h"

namespace culpa {

/// Gives `hunt_one` a job for each ONNX file under the folder that `job` names, and gathers the
/// findings by bug. A model that cannot be done is listed. Throws `Error` if none can.
Report hunt_folder(const HuntJob& job, Progress& progress,
                   const std::function<Report(HuntJob, Progress&)>& hunt_one);

} // namespace culpa
