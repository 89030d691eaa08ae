#include "culpa/report/report_writer.h"

#include <unistd.h>

#include "culpa/report/junit.h"
#include "culpa/report/output_folder.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

bool lies_in(const fs::path& path, const fs::path& out) {
  return !out.empty() && is_within(fs::weakly_canonical(fs::absolute(path)),
                                   fs::weakly_canonical(fs::absolute(out) / "any").parent_path());
}

} // namespace

ReportWriter::ReportWriter(const CiOptions& options, fs::path out)
    : junit_(options.junit.empty() ? fs::path() : fs::absolute(options.junit)),
      out_(std::move(out)) {
  if (!options.baseline.empty())
    known_.emplace(options.baseline);
  if (junit_.empty() || lies_in(junit_, out_))
    return;
  std::error_code ignored;
  fs::create_directories(junit_.parent_path(), ignored);
  if (fs::is_directory(junit_, ignored) || ::access(junit_.parent_path().c_str(), W_OK) != 0)
    throw Error("--junit {} cannot be written; expected a file in a folder that can",
                options.junit.string());
}

void ReportWriter::amend(Report& report) const {
  if (known_)
    known_->apply(report);
}

void ReportWriter::write(const Report& report, const fs::path& staging) const {
  if (!junit_.empty())
    replace_file(staged(junit_, out_, staging),
                 [&](const fs::path& draft) { write_file(draft, render_junit(report)); });
}

fs::path staged(const fs::path& path, const fs::path& out, const fs::path& staging) {
  if (!lies_in(path, out))
    return path;
  fs::path within = staging / fs::relative(path, out);
  fs::create_directories(within.parent_path());
  return within;
}

void refuse_to_replace(const fs::path& path, std::string_view flag,
                       const std::vector<fs::path>& in_use) {
  std::error_code ignored;
  for (const fs::path& used : in_use)
    if (fs::equivalent(path, used, ignored))
      throw Error("{} {} is read by this job, and would be lost; expected another file", flag,
                  path.string());
}

Report run_and_report(const fs::path& out, const CiOptions& ci, std::vector<fs::path> in_use,
                      const std::function<Report(const fs::path&)>& job) {
  const Clock::time_point start = Clock::now();
  try {
    if (!ci.baseline.empty())
      in_use.push_back(ci.baseline);
    refuse_to_replace(ci.junit, "--junit", in_use);
    const ReportWriter writer(ci, out);
    std::optional<OutputFolder> folder;
    if (!out.empty())
      folder.emplace(out, in_use);
    const fs::path staging = folder ? folder->staging() : fs::path();
    Report report = job(staging);
    report.seconds = seconds_since(start);
    writer.amend(report);
    writer.write(report, staging);
    if (folder) {
      folder->write(report);
      folder->commit();
    }
    return report;
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot use {}: {}", error.path1().string(), error.code().message());
  }
}

} // namespace culpa
