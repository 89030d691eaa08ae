#pragma once

#include <set>

#include "culpa/finding/finding.h"
#include "culpa/support/file.h"

namespace culpa {

/// What an earlier report, the baseline, found. A later report does not fail on it.
class KnownFindings {
public:
  /// Throws `Error` unless the file is a report.
  explicit KnownFindings(const fs::path& report);

  /// Moves the known culprits aside, and applies `verdict_of` to what is left.
  void apply(Report& report) const;

private:
  /// How a whole model failed.
  struct Failure {
    std::string where;
    double error = 0;
  };

  bool has_failure_of(const Report& report) const;
  void review_whole_failures(Report& report) const;

  std::set<std::string> keys_;
  std::set<std::string> unhealed_models_;
  /// Set if the earlier model failed in a way that its culprits were not shown to explain.
  std::optional<Failure> unexplained_;
};

} // namespace culpa
