#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace culpa {

/// A 128-bit fingerprint of a sequence of fields. It tells contents apart; it is not cryptographic.
class Hash {
public:
  Hash& add(std::string_view bytes);
  Hash& add(uint64_t number);
  std::string hex() const;

private:
  uint64_t low_ = 0;
  uint64_t high_ = 0;
};

} // namespace culpa
