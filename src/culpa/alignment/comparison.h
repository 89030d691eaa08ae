// Finds where two implementations of one model part ways.
#pragma once

#include "culpa/alignment/side.h"
#include "culpa/finding/finding.h"
#include "culpa/hunt/context.h"

namespace culpa::alignment {

/// Compares the outputs of one run of each model and, if they differ, names the stretches that are
/// to blame. Throws `Error` if the outputs cannot be paired, and `Fault` if the target fails.
Report compare_models(Side trial, Side reference, const std::string& reference_name,
                      HuntContext& context);

} // namespace culpa::alignment
