// Questions about what the model's format specifies. An oracle that computes by the specification
// answers them. If none is installed, every model counts as valid and every result as defined.
#pragma once

#include "culpa/finding/finding.h"
#include "culpa/hunt/prober.h"

namespace culpa {

/// Throws an `Error` that says what is wrong if the user's model, as it is, is invalid.
void require_valid(const HuntContext& context, const Model& model);
/// The same for the nodes of one cut. A flaw elsewhere in the model does not excuse their failure.
void require_valid(const Prober& prober, const Cut& cut);

/// What the specification leaves open about the cut's results on its values. Empty if nothing.
std::string left_open(const Prober& prober, const Cut& cut);

/// The nodes of the untouched model that the target's accelerator does not take.
std::vector<Unchecked> left_to_the_cpu(const Prober& prober, const Cut& whole);

} // namespace culpa
