#pragma once

#include "culpa/hunt/case.h"

namespace culpa {

/// `finding` is the culprit as the report has it. The files describe the cut in `example`, which
/// may be smaller. If the example's prober is anonymous, so are they.
void write_reproducer(const Case& example, const Finding& finding, const fs::path& folder);

} // namespace culpa
