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

} // namespace culpa
