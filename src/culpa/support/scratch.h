#pragma once

#include <atomic>
#include <string_view>

#include "culpa/support/file.h"

namespace culpa {

/// culpa's folder under XDG_CACHE_HOME. It may not exist yet.
fs::path cache_folder();

/// A private folder under TMPDIR that is removed with this object. Making one also removes those
/// that killed processes left behind.
class Scratch {
public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const fs::path& folder() const { return folder_; }
  /// A path in the folder that has not been handed out before. Thread-safe.
  fs::path new_path(std::string_view suffix);

private:
  fs::path folder_;
  Descriptor lock_;
  std::atomic<size_t> paths_ = 0;
};

} // namespace culpa
