#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

/// The report for a person to read. It leads with one sentence that stands alone. Unless `width`
/// is 0, prose and tables are fitted to so many columns; what is there to copy is never broken.
std::string render_for_terminal(const Report& report, bool use_colour, size_t width = 0);

} // namespace culpa
