// What is known of back ends without starting them: the METADATA that each one's file declares.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "culpa/backend/backend.h"

namespace culpa {

struct BackendEntry {
  /// Python that defines `Backend`, and needs nothing of culpa's.
  std::string source() const;

  std::string name;
  /// The kind of program that it takes.
  std::string format;
  /// The worker's module that defines it.
  std::string module;
  /// What to give `pip install`, the one with its version first.
  Strings packages;
  /// Its options that the default reference is given too.
  Strings shared_with_reference;
  /// Unset if it is never asked for a second opinion.
  std::optional<Oracle> oracle;
  /// Users do not name it: it replays dumps, or runs a function from the Python API.
  bool is_internal = false;

  struct Plugin {
    /// Empty if it is named by an entry point.
    std::filesystem::path file;
    /// Python that defines `Backend` from a copy of its source, given _worker/loader.py.
    std::string loader;
    /// The worker's file that holds `source()`.
    std::filesystem::path copy;
  };
  /// Unset for a built-in back end.
  std::optional<Plugin> plugin;
};

BackendEntry read_metadata(std::string name, const nlohmann::json& metadata);

/// Within a format, the default reference comes first, then the others by speed.
std::span<const BackendEntry> built_in_backends();
/// Null if there is none.
const BackendEntry* find_built_in(std::string_view name, std::string_view format);

} // namespace culpa
