#pragma once

#include "culpa/commands/job.h"

namespace culpa {

/// "onnx" or "torch".
std::string format_of(const HuntJob& job);

/// Reads the job's model, and moves its input files into `job.samples`. Throws `Error` unless every
/// sample fits.
LoadedModel load_model(HuntJob& job, const Host& host);

} // namespace culpa
