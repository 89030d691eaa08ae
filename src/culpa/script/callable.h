#pragma once

#include "culpa/script/script.h"
#include "culpa/watch/call.h"

namespace culpa::script {

/// A module or a function that this process holds, with its arguments.
struct Callable {
  /// Takes a request and gives the answer, both as JSON.
  std::function<std::string(const std::string&)> answer;
  Intercept intercept;
  bool with_gradients = false;
};

/// Compares it with its compiled form, as one call of a script is compared, and adds what comes of
/// that to a report that has no culprit.
void check_callable(const Callable& callable, Report& report, Context& context);

} // namespace culpa::script
