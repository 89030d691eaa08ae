#pragma once

#include "culpa/commands/job.h"

namespace culpa {

/// Runs `culpa` with these arguments, and returns its exit code: 0 pass, 1 fail, 2 could not do the
/// job, 3 inconclusive. It handles Ctrl-C itself while it runs.
int run_command_line(const Strings& arguments, const Host& host) noexcept;

} // namespace culpa
