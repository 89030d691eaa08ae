#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

struct TerminalOptions {
  bool use_colour = false;
  /// Unless it is 0, prose and tables are fitted to so many columns. What is there to copy is
  /// never broken.
  size_t width = 0;
  /// Shows every row, node and line. Otherwise tables have only what fails, and lists are cut.
  bool is_verbose = false;
};

/// The report for a person to read. It leads with one sentence that stands alone, and ends with
/// what to do next.
std::string render_for_terminal(const Report& report, const TerminalOptions& options = {});

} // namespace culpa
