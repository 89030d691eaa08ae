#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

/// The report as JUnit XML, for a CI server. It is green only if the verdict is a pass.
std::string render_junit(const Report& report);

} // namespace culpa
