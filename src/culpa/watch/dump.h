#pragma once

#include "culpa/support/file.h"
#include "culpa/watch/call_check.h"

namespace culpa {

/// About how many bytes the call's dump takes.
size_t dump_size(const Call& call);

/// Writes a culprit's folder for the call. `sides` names its target and its reference. Requires
/// that the call has a `save`. Throws `Error`.
void write_dump(CallCheck& trial, const Finding& finding, const Report& sides,
                const fs::path& folder);

} // namespace culpa
