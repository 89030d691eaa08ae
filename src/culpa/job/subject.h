#pragma once

#include "culpa/job/job.h"

namespace culpa {

/// "onnx" or "torch".
std::string format_of(const HuntJob& job);

/// Reads the job's model, and moves its input files into `job.samples`. Throws `Error` unless every
/// sample fits.
Subject load_subject(HuntJob& job, const Host& host);

} // namespace culpa
