#pragma once

#include "culpa/finding/finding.h"
#include "culpa/hunt/context.h"

namespace culpa {

/// Runs a model on the target and the reference, and finds what is to blame where they differ.
/// With no samples, inputs are made. If it is cancelled, the report says so and has what was found.
/// Throws `Error` if the job cannot be done.
Report hunt(std::shared_ptr<const Model> model, const std::vector<Sample>& samples,
            HuntContext& context);

/// As `hunt`, with no search: it gives the verdict on the whole model, and a row for each node.
Report check(std::shared_ptr<const Model> model, const std::vector<Sample>& samples,
             HuntContext& context);

} // namespace culpa
