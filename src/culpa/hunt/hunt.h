#pragma once

#include "culpa/finding/finding.h"
#include "culpa/hunt/lab.h"

namespace culpa {

/// Runs a model on the target and the reference, and finds what is to blame where they differ.
/// With no samples, inputs are made. If it is cancelled, the report says so and has what was found.
/// Throws `Error` if the job cannot be done.
Report hunt(std::shared_ptr<const Model> model, const std::vector<Sample>& samples, Lab& lab);

} // namespace culpa
