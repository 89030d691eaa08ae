#include "culpa/support/hash.h"

#include <array>

#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace culpa {

Hash& Hash::add(std::string_view bytes) {
  const XXH128_hash_t field = XXH3_128bits(bytes.data(), bytes.size());
  const std::array<uint64_t, 4> chain = {low_, high_, field.low64, field.high64};
  const XXH128_hash_t next = XXH3_128bits(chain.data(), sizeof(chain));
  low_ = next.low64;
  high_ = next.high64;
  return *this;
}

Hash& Hash::add(uint64_t number) {
  return add(std::string_view(reinterpret_cast<const char*>(&number), sizeof(number)));
}

std::string Hash::hex() const { return fmt::format("{:016x}{:016x}", high_, low_); }

} // namespace culpa
