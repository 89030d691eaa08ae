#pragma once

#include <variant>

#include "culpa/commands/job.h"

namespace culpa {

/// Text to print instead of doing a job, as for --help.
struct Help {
  std::string text;
};

/// Throws `Error`.
std::variant<Help, Job> parse_arguments(Strings words);

/// Runs `culpa` with these arguments, and returns its exit code: 0 pass, 1 fail, 2 could not do the
/// job, 3 inconclusive. It handles Ctrl-C itself while it runs.
int run_command_line(const Strings& arguments, const Host& host) noexcept;

} // namespace culpa
