#pragma once

#include <filesystem>

#include "culpa/support/text.h"

namespace culpa::golden {

/// A shared library that is loaded on demand, and stays: drivers do not survive being unloaded.
class SharedLibrary {
public:
  /// Loads the first that it can. Throws `Unavailable`, with `advice` on how to get one.
  SharedLibrary(const Strings& candidates, std::string_view advice);

  static bool is_loaded(const std::string& name);

  /// Throws `Unavailable`.
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }
  std::filesystem::path path() const;

private:
  void* address_of(const char* name) const;

  void* handle_ = nullptr;
};

} // namespace culpa::golden
