#pragma once

#include <map>
#include <mutex>

#include "culpa/backend/backend.h"
#include "culpa/support/file.h"
#include "culpa/watch/call_check.h"

namespace culpa {

/// What is watched, and which two sides are compared.
struct RunInfo {
  std::string program;
  /// What is called: "op" or "kernel".
  std::string unit = "kernel";
  BackendRecord target;
  BackendRecord reference;
  /// Whether the report's table gives each row's time.
  bool shows_times = false;
  /// Empty unless the target runs in a worker, as in lockstep.
  BackendInfo backend;
  /// The interpreter in which a culprit's dump is tried. If empty, none is.
  std::string python;
};

/// Has `write` fill a new folder of that name, and gives the path at which the user finds it.
using DumpStore = std::function<fs::path(const std::string& name,
                                         const std::function<void(const fs::path&)>& write)>;

/// Writes calls as reproducers, until they reach a total size. Thread-safe.
class Dumper {
public:
  Dumper(DumpStore store, size_t max_bytes) : store_(std::move(store)), max_bytes_(max_bytes) {}

  /// Dumps the call into the next of the folders PREFIX-1, PREFIX-2 and so on, runs it if
  /// the call failed, and records both in `finding`. If it should be dumped and cannot be, gives a
  /// sentence that says why.
  std::optional<std::string> dump(CallCheck& check, Finding& finding, const std::string& prefix,
                                  const RunInfo& run);

private:
  const DumpStore store_;
  const size_t max_bytes_;
  std::mutex mutex_;
  std::map<std::string, size_t> counts_;
  size_t bytes_ = 0;
};

} // namespace culpa
