#pragma once

#include <functional>

#include "culpa/finding/known.h"

namespace culpa {

/// What a team's CI wants besides the output folder. An empty path is not wanted.
struct CiOptions {
  fs::path junit;
  fs::path baseline;
};

/// The last steps of every job that judges.
class ReportWriter {
public:
  /// Throws `Error` now, rather than after the job, if the files cannot be used.
  ReportWriter(const CiOptions& options, fs::path out);

  /// Applies the baseline.
  void amend(Report& report) const;
  /// Writes the JUnit file. `staging` stands for the output folder, if there is one.
  void write(const Report& report, const fs::path& staging) const;

private:
  fs::path junit_;
  fs::path out_;
  std::optional<KnownFindings> known_;
};

/// Where to write `path` now: in `staging` if it lies in `out`, so that it counts as culpa's own.
fs::path staged(const fs::path& path, const fs::path& out, const fs::path& staging);

/// Runs `job` with the folder to write into, which is empty if `out` is, and delivers its report.
/// No file of `in_use` is lost.
Report run_and_report(const fs::path& out, const CiOptions& ci, std::vector<fs::path> in_use,
                      const std::function<Report(const fs::path&)>& job);

/// Throws `Error` if writing to `path`, which `flag` names, would replace one of `in_use`.
void refuse_to_replace(const fs::path& path, std::string_view flag,
                       const std::vector<fs::path>& in_use);

} // namespace culpa
