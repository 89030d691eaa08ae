#pragma once

#include <string>

#include "culpa/finding/finding.h"

namespace culpa {

/// The report for a person to read. It leads with one sentence that stands alone.
std::string render_for_terminal(const Report& report, bool use_colour);

} // namespace culpa
