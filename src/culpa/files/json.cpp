// RapidJSON reads the text, since nlohmann's parser refuses NaN and Infinity. Its own document
// class is not used, because that of release 1.1.0 does not compile with GCC 14 or Clang 19.
#include "culpa/files/json.h"

#include <charconv>
#include <set>

// One string can hold a tensor of several gigabytes.
#define RAPIDJSON_NO_SIZETYPEDEFINE
namespace rapidjson {
using SizeType = std::size_t;
}
// The first push onto the reader's stack adds an offset to a null pointer, to find it full.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include "culpa/support/error.h"
#include "culpa/support/text.h"

namespace culpa {
namespace {

constexpr size_t kMaxNesting = 100;

using Characters = rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream>;

/// RapidJSON's own conversion rounds some floats wrongly, and turns a huge integer into a float.
JsonValue parse_json_number(std::string_view text) {
  if (text.find_first_not_of("-0123456789") == std::string_view::npos) {
    if (int64_t number = 0; std::from_chars(text.begin(), text.end(), number).ec == std::errc())
      return number;
    if (const std::optional<uint64_t> number = parse_whole_number(text))
      return *number;
    throw Error("the integer {} does not fit in 64 bits", shorten(text, 40));
  }
  if (const std::optional<double> number = parse_number(text))
    return *number;
  const bool is_underflow =
      contains(lower_case(text), "e-") && text.find_first_of("NI") == std::string_view::npos;
  if (!is_underflow)
    throw Error("{} is not a number that float64 can hold", shorten(text, 40));
  return text.starts_with('-') ? -0.0 : 0.0;
}

/// Keys and values wait on a stack until their list or object ends.
struct JsonBuilder : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonBuilder> {
  // RapidJSON calls these by name, in place of its base's.
  // NOLINTBEGIN(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)
  bool Null() { return push(nullptr); }
  bool Bool(bool value) { return push(value); }
  bool RawNumber(const char* text, size_t size, bool) {
    return push(parse_json_number({text, size}));
  }
  bool String(const char* text, size_t size, bool) { return push(std::string(text, size)); }

  bool StartObject() { return StartArray(); }
  bool StartArray() {
    if (++depth > kMaxNesting)
      throw Error("its lists and objects nest more than {} deep", kMaxNesting);
    return true;
  }
  bool EndArray(size_t size) { return push(pop(size)); }
  bool EndObject(size_t size) {
    JsonValue::array_t items = pop(2 * size);
    JsonValue::object_t members;
    members.reserve(size);
    std::set<std::string_view> keys;
    for (size_t k = 0; k < items.size(); k += 2) {
      const std::string& key = as_string(items[k]);
      if (!keys.insert(key).second)
        throw Error("an object has the key '{}' twice; expected each once", printable(key));
      members.emplace_back(key, std::move(items[k + 1]));
    }
    return push(std::move(members));
  }
  // NOLINTEND(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)

  bool push(JsonValue value) {
    stack.push_back(std::move(value));
    return true;
  }
  /// The contents of the list or object that has ended.
  JsonValue::array_t pop(size_t count) {
    const auto first = stack.end() - static_cast<ptrdiff_t>(count);
    JsonValue::array_t items(std::make_move_iterator(first), std::make_move_iterator(stack.end()));
    stack.erase(first, stack.end());
    --depth;
    return items;
  }

  JsonValue::array_t stack;
  size_t depth = 0;
};

std::string describe_position(std::string_view text, size_t offset) {
  rapidjson::MemoryStream bytes(text.data(), text.size());
  size_t line = 1, column = 1;
  for (Characters characters(bytes); characters.Tell() < offset; ++column)
    if (characters.Take() == '\n') {
      ++line;
      column = 0;
    }
  return fmt::format("line {}, column {}", line, column);
}

template <typename T>
const T& get_as(const JsonValue& value, JsonValue::value_t kind) {
  if (value.type() != kind)
    throw Error("expected {}, found {}", kind_of(JsonValue(kind)), kind_of(value));
  return value.get_ref<const T&>();
}

} // namespace

JsonValue parse_json(std::string_view text) {
  constexpr unsigned kFlags = rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseValidateEncodingFlag;
  rapidjson::MemoryStream bytes(text.data(), text.size());
  Characters characters(bytes);
  JsonBuilder builder;
  rapidjson::GenericReader<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>> reader;
  const rapidjson::ParseResult result = reader.Parse<kFlags>(characters, builder);
  if (result.Code() == rapidjson::kParseErrorStringInvalidEncoding)
    throw Error("its text is broken at {}; expected UTF-8, UTF-16 or UTF-32",
                describe_position(text, result.Offset()));
  // The reader takes a zero for the end of the text.
  if (characters.Peek() == 0 && characters.Tell() < text.size())
    throw Error("it holds zero bytes; expected JSON in UTF-8, UTF-16 or UTF-32");
  if (result.IsError())
    throw Error("it is not JSON at {}: {}", describe_position(text, result.Offset()),
                rapidjson::GetParseError_En(result.Code()));
  return std::move(builder.stack.back());
}

std::string_view kind_of(const JsonValue& value) {
  if (value.is_number_integer())
    return value.is_number_unsigned() ? "an integer beyond int64" : "an integer";
  if (value.is_structured())
    return value.is_array() ? "a list" : "an object";
  if (value.is_null())
    return "null";
  return value.is_boolean() ? "a boolean" : value.is_string() ? "a string" : "a float";
}

const JsonValue::array_t& as_list(const JsonValue& value) {
  return get_as<JsonValue::array_t>(value, JsonValue::value_t::array);
}

const JsonValue::object_t& as_object(const JsonValue& value) {
  return get_as<JsonValue::object_t>(value, JsonValue::value_t::object);
}

const std::string& as_string(const JsonValue& value) {
  return get_as<std::string>(value, JsonValue::value_t::string);
}

Shape as_integers(const JsonValue& value) {
  Shape numbers;
  for (const JsonValue& item : as_list(value))
    numbers.push_back(get_as<int64_t>(item, JsonValue::value_t::number_integer));
  return numbers;
}

const JsonValue& member(const JsonValue& object, const char* key) {
  if (!object.contains(key))
    throw Error("expected an object with the key '{}', found {} without it", key, kind_of(object));
  return object.at(key);
}

std::string json_string(const std::string& text) {
  try {
    return JsonValue(text).dump(-1, ' ', /*ensure_ascii=*/true);
  } catch (const JsonValue::type_error&) {
    throw Error("the name '{}' is not UTF-8, which JSON needs", printable(text));
  }
}

} // namespace culpa
