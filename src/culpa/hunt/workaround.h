#pragma once

#include <span>

#include "culpa/hunt/case.h"

namespace culpa {

/// Up to three optimisations, without any one of which the culprit passes.
Strings guilty_passes(const Case& culprit);

/// Those of `passes` without which `whole` no longer fails. If none will do, others are sought on
/// `whole` itself, whose outcome need not be known.
Strings passes_that_cure(Case whole, Strings passes);

/// Tries ways round the culprits on the whole model, mildest first: switching their passes off,
/// exposing a value so that their nodes are not fused, and optimising less. A patched model is
/// written into `folder`, and is not tried without one.
std::optional<Workaround> find_workaround(const Prober& prober,
                                          std::span<const SharedValues> samples,
                                          std::span<const Case> culprits, const fs::path& folder);

} // namespace culpa
