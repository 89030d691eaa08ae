#pragma once

#include <map>
#include <mutex>

#include "culpa/support/file.h"
#include "culpa/watch/call_check.h"

namespace culpa {

/// Has `write` fill a new folder of that name, and gives the path at which the user finds it.
using DumpStore = std::function<fs::path(const std::string& name,
                                         const std::function<void(const fs::path&)>& write)>;

/// Writes calls as reproducers, until they reach a total size. Thread-safe.
class Dumper {
public:
  Dumper(DumpStore store, size_t max_bytes) : store_(std::move(store)), max_bytes_(max_bytes) {}

  /// Dumps the call into the next of the folders PREFIX-1, PREFIX-2 and so on, and records that
  /// in `finding`. If it should be dumped and cannot be, gives a sentence that says why.
  std::optional<std::string> dump(CallCheck& check, Finding& finding, const std::string& prefix,
                                  const BackendRecord& target, const BackendRecord& reference);

private:
  const DumpStore store_;
  const size_t max_bytes_;
  std::mutex mutex_;
  std::map<std::string, size_t> counts_;
  size_t bytes_ = 0;
};

} // namespace culpa
