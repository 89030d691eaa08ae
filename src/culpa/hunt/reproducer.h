// A culprit's folder: the piece, its inputs, the expected values and their noise, culprit.json,
// repro.py and issue.md.
#pragma once

#include "culpa/hunt/case.h"

namespace culpa {

inline constexpr int kCulpritFormat = 1;

/// `finding` is the culprit as the report has it. The files describe the cut in `example`, which
/// may be smaller. If the example's prober is anonymous, so are they.
void write_reproducer(const Case& example, const Finding& finding, const fs::path& folder);

/// Runs a saved culprit again, on `target` or else on the back end that it was found on.
Report replay(const fs::path& folder, const std::optional<Spec>& target, Backends& backends);

} // namespace culpa
