#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

inline constexpr std::string_view kAdviceTitle = "What to do next";

struct Advice {
  std::string text;
  /// Something to copy, or nothing.
  std::string code;
};

/// What the reader should do next, most useful first. There is always something.
std::vector<Advice> next_steps(const Report& report);

} // namespace culpa
