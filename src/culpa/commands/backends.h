#pragma once

#include <string>
#include <vector>

#include "culpa/support/cancellation.h"

namespace culpa {

struct BackendStatus {
  std::string name;
  std::string format;
  /// Empty unless it can be used.
  std::string version;
  /// What to do if it cannot.
  std::string advice;
};

/// The built-in back ends, then the installed plug-ins. Throws `Error`.
std::vector<BackendStatus> list_backends(const std::string& python,
                                         const Cancellation& cancellation);

} // namespace culpa
