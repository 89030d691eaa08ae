#pragma once

#include <set>
#include <vector>

#include "culpa/finding/finding.h"
#include "culpa/support/file.h"

namespace culpa {

/// The folder of `--out`. Results are gathered aside and moved in at the end, so a job that fails
/// leaves an earlier one's as they were. Only files that culpa wrote, and that nobody has changed
/// since, are ever replaced.
class OutputFolder {
public:
  /// Throws `Error` if the folder holds other files, or one of `in_use`, or cannot be written.
  OutputFolder(fs::path folder, const std::vector<fs::path>& in_use);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// Where to write the results.
  const fs::path& staging() const { return staging_; }
  /// Writes the report's own files.
  void write(const Report& report) const;
  /// Replaces what is there, except for the entries named in `keep`.
  void commit(const std::set<fs::path>& keep = {});

private:
  void claim(const std::vector<fs::path>& in_use);
  void refuse_foreign_files() const;

  fs::path folder_;
  fs::path staging_;
  Descriptor lock_;
  bool was_made_ = false;
};

/// Whether culpa has written its results there.
bool is_output_folder(const fs::path& folder);

} // namespace culpa
