#include <array>
#include <cstdint>

#include "culpa/files/formats.h"

namespace culpa {
namespace {

constexpr std::string_view kAlphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr uint8_t kNoDigit = 0xff;

constexpr auto kValues = [] {
  std::array<uint8_t, 256> values{};
  values.fill(kNoDigit);
  for (size_t value = 0; value < kAlphabet.size(); ++value)
    values[kAlphabet[value]] = static_cast<uint8_t>(value);
  return values;
}();

} // namespace

std::string encode_base64(std::string_view bytes) {
  const size_t size = (bytes.size() + 2) / 3 * 4;
  std::string text;
  text.reserve(size);
  uint32_t bits = 0, held = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | static_cast<uint8_t>(byte);
    for (held += 8; held >= 6; held -= 6)
      text += kAlphabet[bits >> (held - 6) & 63];
  }
  if (held > 0)
    text += kAlphabet[bits << (6 - held) & 63];
  text.resize(size, '=');
  return text;
}

std::shared_ptr<Storage> decode_base64(std::string_view text) {
  if (text.size() % 4 != 0)
    throw Error("its data is not base64: {} characters are no multiple of 4", text.size());
  text.remove_suffix(text.ends_with("==") ? 2 : text.ends_with('='));
  auto bytes = Storage::allocate(text.size() * 3 / 4);
  std::byte* next = bytes->mutable_data();
  uint32_t bits = 0, held = 0;
  for (const char& digit : text) {
    const uint8_t value = kValues[static_cast<uint8_t>(digit)];
    if (value == kNoDigit)
      throw Error("its data is not base64 at character {}", &digit - text.data());
    bits = bits << 6 | value;
    for (held += 6; held >= 8; held -= 8)
      *next++ = static_cast<std::byte>(bits >> (held - 8));
  }
  return bytes;
}

} // namespace culpa
