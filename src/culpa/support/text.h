#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace culpa {

using Strings = std::vector<std::string>;

std::string join(const Strings& parts, std::string_view separator = ", ");
/// As in "a, b and c", or past `most` items, "a, b and 7 more".
std::string list_in_words(const Strings& items, size_t most = 8);
/// As in "1 node" and "2 nodes".
std::string counted(size_t count, std::string_view noun);
Strings split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
/// Whether `word` occurs with no letter, digit or underscore on either side.
bool contains_word(std::string_view text, std::string_view word);
/// At most `limit` bytes, cut between characters and marked with an ellipsis.
std::string shorten(std::string_view text, size_t limit);

/// The number that is all of `text`, if it is one.
std::optional<double> parse_number(std::string_view text);
/// Takes only digits.
std::optional<uint64_t> parse_whole_number(std::string_view text, uint64_t most = UINT64_MAX);

/// With control characters and broken UTF-8 spelt as escapes, so that it cannot steer a terminal.
std::string printable(std::string_view text);
/// One word to a POSIX shell.
std::string shell_word(std::string_view text);
/// A Python string literal.
std::string python_string(std::string_view text);

} // namespace culpa
