#pragma once

#include "culpa/hunt/case.h"
#include "culpa/support/file.h"

namespace culpa {

/// Writes the culprit's folder of that name, runs its script, and records both in its finding. If
/// the shrunk case does not fail when it is run so, the folder gets the unshrunk one.
void write_reproducer(Case& culprit, const std::string& name, bool shrinks);

/// Saves the culprit's program and values as they are, and gives the plan of a script for them.
std::string save_plan(const Case& culprit, const fs::path& folder);

} // namespace culpa
