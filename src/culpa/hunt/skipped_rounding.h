// A value that is quantised and at once dequantised has only been rounded. A back end that fuses
// the ops on both sides may keep the unrounded value, which is closer to the truth and so no fault.
#pragma once

#include <optional>

#include "culpa/hunt/case.h"

namespace culpa {

/// The node that quantises, if leaving out its rounding accounts for the culprit's wrong results.
std::optional<NodeId> skipped_rounding(const Case& culprit);

} // namespace culpa
