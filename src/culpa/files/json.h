// JSON as Python writes it. Private to this layer.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "culpa/support/error.h"
#include "culpa/tensor/tensor.h"

namespace culpa {

/// A value whose objects keep their order, and whose integers keep all 64 bits.
struct JsonValue {
  using List = std::vector<JsonValue>;
  struct Member;
  using Object = std::vector<Member>;

  /// A uint64_t is one that an int64_t cannot hold.
  std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, List, Object> value;

  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(value);
  }
  /// Throws `Error` if it is something else.
  template <typename T>
  const T& as() const;
  /// Null unless this is an object with that key.
  const JsonValue* find(std::string_view key) const;
  /// Throws `Error` unless this is an object with that key.
  const JsonValue& at(std::string_view key) const;
  /// Throws `Error` unless this is a list of integers.
  Shape integers() const;
  /// As in "a list".
  std::string_view kind() const;
};

struct JsonValue::Member {
  std::string key;
  JsonValue value;
};

template <typename T>
const T& JsonValue::as() const {
  if (!is<T>())
    throw Error("expected {}, found {}", JsonValue{T()}.kind(), kind());
  return std::get<T>(value);
}

/// Takes NaN and Infinity, and UTF-16 that has a byte-order mark. Throws `Error` for broken text, a
/// key that an object has twice, and nesting beyond any tensor's.
JsonValue parse_json(std::string_view text);

/// A string literal. Throws `Error` unless the text is UTF-8.
std::string json_string(const std::string& text);

} // namespace culpa
