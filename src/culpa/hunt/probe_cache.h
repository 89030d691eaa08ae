#pragma once

#include <mutex>
#include <unordered_map>

#include "culpa/hunt/outcome.h"
#include "culpa/support/file.h"

namespace culpa {

/// The outcomes of one hunt's probes, kept on disk as they come, so that a hunt which was stopped
/// resumes where it was. Damaged entries are passed over, and a cache that cannot be written is
/// merely empty. Thread-safe.
class ProbeCache {
public:
  /// `context` is a hash of all that an outcome depends on, besides the piece itself.
  ProbeCache(const fs::path& folder, const std::string& context);

  /// The outcomes have no evidence.
  std::optional<std::vector<Outcome>> find(const std::string& key);
  void store(const std::string& key, const std::vector<Outcome>& outcomes);
  /// Forgets everything, on disk too.
  void clear();

private:
  fs::path path_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::string> entries_;
};

} // namespace culpa
