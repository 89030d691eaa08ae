#pragma once

#include "culpa/commands/model_run.h"

namespace culpa {

/// Adds the samples of the job's input files and data loader to `job.samples`, under the names and
/// in the dtypes of the model's inputs. Throws `Error` unless every sample fits the model.
void load_samples(ModelRun& run);

} // namespace culpa
