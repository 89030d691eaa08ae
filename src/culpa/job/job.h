// Whole jobs, from a user's files to the report and the output folder. The command line and the
// Python package both come here.
#pragma once

#include <functional>

#include "culpa/finding/finding.h"
#include "culpa/hunt/lab.h"
#include "culpa/support/cancellation.h"

namespace culpa {

/// What the program that culpa runs in provides.
struct Host {
  /// The interpreter for workers, unless CULPA_PYTHON or a spec names another.
  std::string python = "python3";
};

struct HuntJob {
  std::string model;
  /// What the report calls the model, if not by its path.
  std::string name;
  /// Each file is one sample.
  std::vector<std::filesystem::path> input_files;
  std::vector<Sample> samples;
  HuntOptions options;
};

struct ReplayJob {
  std::filesystem::path folder;
  std::optional<Spec> target;
  std::filesystem::path out;
};

struct BackendStatus {
  std::string name;
  std::string format;
  /// Empty unless it can be used.
  std::string version;
  /// What to do if it cannot.
  std::string advice;
};

// Each throws `Error` if the job cannot be done.
Report run_hunt(HuntJob job, const Host& host, Progress& progress,
                const Cancellation& cancellation);
Report run_replay(const ReplayJob& job, const Host& host, const Cancellation& cancellation);
std::vector<BackendStatus> list_backends(const Host& host, const Cancellation& cancellation);

} // namespace culpa
