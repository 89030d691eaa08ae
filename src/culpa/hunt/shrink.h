// Reducing a culprit's tensors, for as long as it fails in the same way.
#pragma once

#include "culpa/hunt/case.h"

namespace culpa {

/// Shortens the culprit's axes and makes its values plainer, in place, so that what was gained is
/// kept if the hunt is stopped. False if it ran out of compiles first.
bool shrink(Case& culprit);

/// Replaces its large tensors by seeded ones, which a script can make, as far as it still fails.
void seed_large_values(Case& culprit);

/// Takes the user's values and names out of the culprit, as far as the bug allows. Records in
/// `finding` what had to stay.
void anonymize(Case& culprit, Finding& finding);

} // namespace culpa
