// Orders and outcomes as bytes, between a process and its own fork.
#pragma once

#include "culpa/golden/executor.h"

namespace culpa::golden {

std::string encode(LaunchRequest order);
std::string encode(Outcome outcome);

/// Each throws `Error` if the bytes end early.
LaunchRequest decode_request(std::string_view bytes);
Outcome decode_outcome(std::string_view bytes);

} // namespace culpa::golden
