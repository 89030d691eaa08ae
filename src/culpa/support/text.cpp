#include "culpa/support/text.h"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

namespace culpa {
namespace {

bool is_word_character(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xc0) == 0x80; }

/// The length of the UTF-8 character that starts `text`, or 0 if it is broken or a control.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80)
    return lead >= 0x20 && lead != 0x7f;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length ||
      !std::ranges::all_of(text.substr(1, length - 1), is_continuation))
    return 0;
  const auto second = static_cast<unsigned char>(text[1]);
  const bool is_control_or_overlong =
      ((lead == 0xc2 || lead == 0xe0) && second < 0xa0) || (lead == 0xf0 && second < 0x90);
  const bool is_no_character = (lead == 0xed && second >= 0xa0) || (lead == 0xf4 && second >= 0x90);
  return is_control_or_overlong || is_no_character ? 0 : length;
}

/// Spells unprintable bytes as escapes, and puts a backslash before each of `specials`.
std::string escape(std::string_view text, std::string_view specials) {
  std::string escaped;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (specials.find(text[0]) != std::string_view::npos)
      escaped += '\\';
    if (length > 0)
      escaped += text.substr(0, length);
    else if (text[0] == '\n')
      escaped += "\\n";
    else
      escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

} // namespace

std::string join(const Strings& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data())
      text += separator;
    text += part;
  }
  return text;
}

std::string list_in_words(const Strings& items, size_t most) {
  if (items.size() < 2)
    return join(items);
  const size_t shown = std::clamp<size_t>(most, 2, items.size()) - 1;
  const size_t rest = items.size() - shown;
  return fmt::format("{} and {}", join({items.begin(), items.begin() + shown}),
                     rest == 1 ? items.back() : fmt::format("{} more", rest));
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Strings split(std::string_view text, char separator) {
  Strings parts(1);
  for (const char c : text) {
    if (c == separator)
      parts.emplace_back();
    else
      parts.back() += c;
  }
  return parts;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower)
    if (c >= 'A' && c <= 'Z')
      c = static_cast<char>(c - 'A' + 'a');
  return lower;
}

bool contains_word(std::string_view text, std::string_view word) {
  if (word.empty())
    return false;
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || !is_word_character(text[at - 1])) &&
        (end == text.size() || !is_word_character(text[end])))
      return true;
  }
  return false;
}

std::string shorten(std::string_view text, size_t limit) {
  if (text.size() <= limit)
    return std::string(text);
  while (limit > 0 && is_continuation(text[limit]))
    --limit;
  return fmt::format("{}...", text.substr(0, limit));
}

std::optional<double> parse_number(std::string_view text) {
  text = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<uint64_t> parse_whole_number(std::string_view text, uint64_t most) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && number <= most ? std::optional(number)
                                                                     : std::nullopt;
}

std::string printable(std::string_view text) { return escape(text, ""); }

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return is_word_character(c) || contains("+,-./:=@", {&c, 1});
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain))
    return std::string(text);
  return fmt::format("'{}'", join(split(text, '\''), R"('\'')"));
}

std::string python_string(std::string_view text) {
  return fmt::format("\"{}\"", escape(text, "\"\\"));
}

} // namespace culpa
