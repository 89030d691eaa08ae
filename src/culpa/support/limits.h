// How large a file's contents may be. Each limit is far above real use, and keeps a small hostile
// file from taking much time or memory. docs/files.md lists them.
#pragma once

#include <cstdint>
#include <string_view>

#include "culpa/support/error.h"

namespace culpa {

/// NumPy's own limit.
inline constexpr uint64_t kMaxRank = 64;
/// Of nodes, and of any other kind of entry in one list of a model.
inline constexpr uint64_t kMaxEntries = 1'000'000;
inline constexpr uint64_t kMaxNpyHeaderBytes = uint64_t{1} << 20;
/// For all compressed arrays of one archive.
inline constexpr uint64_t kMaxUnpackedBytes = uint64_t{16} << 30;
inline constexpr uint64_t kMaxMadeElements = uint64_t{1} << 28;

inline void require_at_most(uint64_t count, uint64_t limit, std::string_view what) {
  if (count > limit)
    throw Error("there are more than {} {}; expected at most that many", limit, what);
}

} // namespace culpa
