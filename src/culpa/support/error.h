#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/core.h>

namespace culpa {

/// Bad input, or a job that cannot be done. The message is for the user: it says what arrived and
/// what was needed. Mistakes by a caller within culpa are asserted instead.
class Error : public std::runtime_error {
public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

} // namespace culpa
