#pragma once

#include <unistd.h>

#include "culpa/golden/golden.h"
#include "culpa/watch/call.h"

namespace culpa::golden {

/// What a language's runtime, such as Python's, must have a say in.
struct Runtime {
  std::function<pid_t()> fork = ::fork;
  /// Called now and then during a wait. It throws `Cancelled` to end the test.
  std::function<void()> poll = [] {};
  /// Sees the ops that the golden runs.
  Intercept intercept = {};
};

Report check(const Test& test, const Options& options, const Runtime& runtime);

} // namespace culpa::golden
