#include "culpa/files/json.h"

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include <iconv.h>
#include <nlohmann/json.hpp>

#include "culpa/support/text.h"

namespace culpa {
namespace {

constexpr size_t kMaxNesting = 100;

std::string from_utf16(std::string_view text) {
  std::string utf8(text.size() * 2, '\0');
  char *in = const_cast<char*>(text.data()), *out = utf8.data();
  size_t in_left = text.size(), out_left = utf8.size();
  const iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1)
    throw Error("it is UTF-16, which this system cannot convert; expected UTF-8");
  ::iconv(converter, &in, &in_left, &out, &out_left);
  ::iconv_close(converter);
  if (in_left > 0)
    throw Error("its UTF-16 text is broken at byte {}", text.size() - in_left);
  utf8.resize(utf8.size() - out_left);
  return utf8;
}

/// ComparePolicy JSON, in which `null` stands for each word that only Python has.
struct StandardText {
  std::string text;
  /// What each `null` means, in order.
  std::vector<JsonValue> nulls;
};

/// Just past the string literal that opens at `start`.
size_t end_of_string(std::string_view text, size_t start) {
  size_t at = start + 1;
  while (at < text.size() && text[at] != '"')
    at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

StandardText standardise(std::string_view text) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  static const JsonValue::Object kWords = {{"null", {}},
                                           {"NaN", {std::numeric_limits<double>::quiet_NaN()}},
                                           {"Infinity", {kInfinity}},
                                           {"-Infinity", {-kInfinity}}};
  StandardText standard;
  standard.text.reserve(text.size());
  while (!text.empty()) {
    const auto word = std::ranges::find_if(kWords, [&](const auto& entry) {
      return entry.key[0] == text[0] && text.starts_with(entry.key);
    });
    if (word != kWords.end()) {
      standard.text += "null";
      standard.nulls.push_back(word->value);
      text.remove_prefix(word->key.size());
    } else {
      const size_t length =
          text[0] == '"' ? end_of_string(text, 0) : text.find_first_of("\"nNI-", 1);
      standard.text += text.substr(0, length);
      text.remove_prefix(std::min(length, text.size()));
    }
  }
  return standard;
}

class Builder final : public nlohmann::json_sax<nlohmann::json> {
public:
  explicit Builder(std::vector<JsonValue> nulls) : nulls_(std::move(nulls)) {}
  JsonValue take() { return std::move(root_); }

  bool null() override { return add(std::move(nulls_.at(next_null_++))); }
  bool boolean(bool value) override { return add({value}); }
  bool number_integer(int64_t value) override { return add({value}); }
  bool number_unsigned(uint64_t value) override {
    return std::in_range<int64_t>(value) ? add({static_cast<int64_t>(value)}) : add({value});
  }
  bool number_float(double value, const std::string& text) override {
    if (text.find_first_not_of("-0123456789") == std::string::npos)
      throw Error("the integer {} does not fit in 64 bits", shorten(text, 40));
    return add({value});
  }
  bool string(std::string& value) override { return add({std::move(value)}); }
  bool binary(binary_t&) override { return false; }

  bool start_array(size_t) override { return open({JsonValue::List()}); }
  bool end_array() override { return close(); }
  bool start_object(size_t) override { return open({JsonValue::Object()}); }
  bool key(std::string& key) override {
    std::get<JsonValue::Object>(open_.back().value).push_back({std::move(key)});
    return true;
  }
  bool end_object() override {
    std::set<std::string_view> keys;
    for (const auto& [key, value] : open_.back().as<JsonValue::Object>())
      if (!keys.insert(key).second)
        throw Error("an object has the key '{}' twice; expected each once", printable(key));
    return close();
  }

  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    throw Error("it is not JSON: {}",
                printable(shorten(message.substr(message.find("] ") + 2), 240)));
  }

private:
  bool open(JsonValue container) {
    if (open_.size() == kMaxNesting)
      throw Error("its lists and objects nest more than {} deep", kMaxNesting);
    open_.push_back(std::move(container));
    return true;
  }

  bool close() {
    JsonValue container = std::move(open_.back());
    open_.pop_back();
    return add(std::move(container));
  }

  bool add(JsonValue value) {
    if (open_.empty())
      root_ = std::move(value);
    else if (auto* list = std::get_if<JsonValue::List>(&open_.back().value))
      list->push_back(std::move(value));
    else
      std::get<JsonValue::Object>(open_.back().value).back().value = std::move(value);
    return true;
  }

  std::vector<JsonValue> nulls_;
  size_t next_null_ = 0;
  std::vector<JsonValue> open_;
  JsonValue root_;
};

} // namespace

const JsonValue* JsonValue::find(std::string_view key) const {
  if (const auto* object = std::get_if<Object>(&value))
    for (const auto& [name, member] : *object)
      if (name == key)
        return &member;
  return nullptr;
}

const JsonValue& JsonValue::at(std::string_view key) const {
  if (const JsonValue* member = find(key))
    return *member;
  throw Error("expected an object with the key '{}', found {} without it", key, kind());
}

Shape JsonValue::integers() const {
  Shape numbers;
  for (const JsonValue& item : as<List>())
    numbers.push_back(item.as<int64_t>());
  return numbers;
}

std::string_view JsonValue::kind() const {
  constexpr std::array<std::string_view, std::variant_size_v<decltype(value)>> kKinds = {
      "null",    "a boolean", "an integer", "an integer beyond int64",
      "a float", "a string",  "a list",     "an object"};
  return kKinds[value.index()];
}

JsonValue parse_json(std::string_view text) {
  const bool is_utf16 = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
  StandardText standard = is_utf16 ? standardise(from_utf16(text)) : standardise(text);
  // The parser would take one for the end of the text.
  if (standard.text.find('\0') != std::string::npos)
    throw Error("it holds zero bytes; expected JSON in UTF-8, or in UTF-16 with a byte-order mark");
  Builder builder(std::move(standard.nulls));
  nlohmann::json::sax_parse(standard.text, &builder);
  return builder.take();
}

std::string json_string(const std::string& text) {
  try {
    return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true);
  } catch (const nlohmann::json::type_error&) {
    throw Error("the name '{}' is not UTF-8, which JSON needs", printable(text));
  }
}

} // namespace culpa
