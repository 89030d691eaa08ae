#pragma once

#include <set>

#include "culpa/finding/finding.h"
#include "culpa/support/file.h"

namespace culpa {

/// What an earlier report found, and a later one is not to fail on.
class KnownFindings {
public:
  /// Throws `Error` unless the file is a report.
  explicit KnownFindings(const fs::path& report);

  /// Moves the culprits that are known aside, and gives the verdict on what is left.
  void apply(Report& report) const;

private:
  /// How a whole model failed.
  struct Failure {
    std::string where;
    double error = 0;
  };

  bool covers(const Failure& failure) const;
  /// Requires that no new culprit was found in them.
  Verdict verdict_on_models(const Report& report) const;

  std::set<std::string> keys_;
  std::set<std::string> unhealed_models_;
  /// Set if the earlier model failed in a way that its culprits were not shown to explain.
  std::optional<Failure> unexplained_;
};

} // namespace culpa
