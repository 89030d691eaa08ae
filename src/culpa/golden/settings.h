#pragma once

#include "culpa/golden/golden.h"

namespace culpa::golden {

/// A test's options, with what the environment adds to them.
struct Settings {
  /// Throws `Error`.
  Settings(const Options& options, const Platform& platform);

  Mode mode;
  uint64_t seed;
  int device_index = 0;
  /// For the report, if CULPA_DEVICE does not apply.
  std::string note;
};

} // namespace culpa::golden
