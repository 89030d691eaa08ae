// Each command's flags, as they were typed, and the job that they come to. `job` throws `Error`.
#pragma once

#include "culpa/commands/job.h"

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
}

namespace culpa {

/// Those of every command that gives a report.
struct ReportFlags {
  void add_to(CLI::App& command);

  std::string out;
  CiOptions ci;
  bool json = false;
};

struct ToleranceFlags {
  void add_to(CLI::App& command);
  Tolerances parse() const;

  Strings rtol, atol;
};

/// For files of bare data.
struct RawFlags {
  void add_to(CLI::App& command);
  ReadOptions parse() const;

  Strings shapes, dtypes;
};

/// Those of `hunt` and `check`.
struct HuntFlags {
  void add_to(CLI::App& command, bool search);
  HuntJob job(const ReportFlags& report, bool search) &&;

  HuntJob made;
  ToleranceFlags tolerances;
  RawFlags raw;
  Strings inputs, shapes, ranges, check;
  std::string target, reference, max_memory, fail_regex;
  double max_seconds = 0;
  bool no_cache = false;

private:
  void add_inputs(CLI::App& command);
  void add_files(CLI::App& command, bool search);
};

struct WatchFlags {
  void add_to(CLI::App& command);
  WatchJob job(const ReportFlags& report) &&;

  WatchJob made;
  ToleranceFlags tolerances;
  bool kernels = false;
  std::string on_mismatch = "warn", flow = "eager", once, max_dump_bytes = "256M";
};

struct DiffFlags {
  void add_to(CLI::App& command);
  DiffJob job(const ReportFlags& report) &&;

  DiffJob made;
  ToleranceFlags tolerances;
  RawFlags raw;
};

} // namespace culpa
