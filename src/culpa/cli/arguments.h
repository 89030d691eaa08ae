#pragma once

#include <variant>

#include "culpa/commands/job.h"

namespace culpa {

struct ListBackends {};

/// Text to print instead of doing a job, as for --help.
struct Help {
  std::string text;
};

struct Invocation {
  std::variant<Help, HuntJob, DiffJob, ReplayJob, WatchJob, ListBackends> job;
  bool json = false;
  double max_seconds = 0;
};

/// Throws `Error`.
Invocation parse_arguments(Strings arguments);

} // namespace culpa
