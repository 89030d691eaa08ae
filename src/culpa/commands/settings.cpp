#include "culpa/commands/settings.h"

#include <algorithm>
#include <cmath>

#include "culpa/support/error.h"

namespace culpa {
namespace {

/// Splits at the last separator, since the names of tensors may hold one.
std::pair<std::string, std::string_view> split_name(std::string_view text,
                                                    std::string_view separators = ":") {
  const size_t at = text.find_last_of(separators);
  if (at == std::string_view::npos)
    return {"", text};
  return {std::string(text.substr(0, at)), text.substr(at + 1)};
}

std::optional<std::vector<double>> parse_list(std::string_view text) {
  text = trim(text);
  const bool is_bracketed = text.size() >= 2 && ((text.front() == '[' && text.back() == ']') ||
                                                 (text.front() == '(' && text.back() == ')'));
  if (is_bracketed)
    text = trim(text.substr(1, text.size() - 2));
  std::vector<double> numbers;
  if (is_bracketed && text.empty())
    return numbers;
  for (const std::string& part : split(text, contains(text, "x") ? 'x' : ',')) {
    const std::optional<double> number = parse_number(part);
    if (!number || !std::isfinite(*number))
      return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

bool is_size(double size) { return size >= 0 && size < 0x1p40 && size == std::floor(size); }

} // namespace

Tolerances::Setting parse_tolerance(const Strings& texts, std::string_view flag) {
  Tolerances::Setting setting;
  for (const std::string& list : texts)
    for (const std::string& text : split(list, ',')) {
      const auto [name, rest] = split_name(text, ":=");
      const std::optional<double> number = parse_number(rest);
      const std::optional<DType> dtype = dtype_named(trim(name));
      if (!number || !std::isfinite(*number) || *number < 0 || (!name.empty() && !dtype))
        throw Error("{} is '{}'; expected a number that is not negative, or one for a dtype, as in "
                    "float16:1e-2",
                    flag, text);
      if (dtype)
        setting.by_dtype[*dtype] = *number;
      else
        setting.overall = number;
    }
  return setting;
}

std::map<std::string, Shape> parse_shapes(const Strings& texts, std::string_view flag) {
  std::map<std::string, Shape> shapes;
  for (const std::string& text : texts) {
    const auto [name, rest] = split_name(text);
    const std::optional<std::vector<double>> sizes = parse_list(rest);
    if (name.empty() || !sizes || !std::ranges::all_of(*sizes, is_size))
      throw Error("{} has '{}'; expected a name and sizes, as in image:[1,3,224,224]", flag, text);
    shapes[name] = Shape(sizes->begin(), sizes->end());
  }
  return shapes;
}

void parse_raw_shapes(std::map<std::string, TensorHint>& hints, const Strings& texts,
                      std::string_view flag) {
  for (const std::string& text : texts) {
    const auto [name, rest] = split_name(text);
    const std::optional<std::vector<double>> sizes = parse_list(rest);
    if (!sizes || !std::ranges::all_of(*sizes, [](double n) { return is_size(n) || n == -1; }))
      throw Error("{} has '{}'; expected sizes, as in 1x3x224x224 or logits:[1,1000]", flag, text);
    hints[name].shape = Shape(sizes->begin(), sizes->end());
  }
}

void parse_raw_dtypes(std::map<std::string, TensorHint>& hints, const Strings& texts,
                      std::string_view flag) {
  for (const std::string& text : texts) {
    const auto [name, rest] = split_name(text);
    hints[name].dtype = dtype_named(trim(rest));
    if (!hints[name].dtype)
      throw Error("{} has '{}'; expected a format, as in float32 or ids:int64", flag, text);
  }
}

std::map<std::string, InputOptions::Range> parse_ranges(const Strings& texts,
                                                        std::string_view flag) {
  std::map<std::string, InputOptions::Range> ranges;
  for (const std::string& text : texts) {
    const auto [name, rest] = split_name(text);
    const std::optional<std::vector<double>> ends = parse_list(rest);
    if (!ends || ends->size() != 2 || ends->front() > ends->back())
      throw Error("{} has '{}'; expected a low and a high end, as in [0,1] or ids:[0,99]", flag,
                  text);
    ranges[name] = {ends->front(), ends->back()};
  }
  return ranges;
}

size_t parse_bytes(std::string_view text, std::string_view flag, size_t least) {
  std::string digits = lower_case(trim(text));
  for (const char letter : {'b', 'i'})
    if (digits.ends_with(letter))
      digits.pop_back();
  const size_t unit =
      digits.empty() ? std::string::npos : std::string_view("kmgt").find(digits.back());
  if (unit != std::string::npos)
    digits.pop_back();
  const double bytes =
      std::ldexp(parse_number(digits).value_or(-1), 10 * static_cast<int>(unit + 1));
  if (std::isnan(bytes) || bytes < static_cast<double>(least) || bytes > 0x1p60)
    throw Error("{} is '{}'; expected a size{}, as in 512M or 4G", flag, text,
                least > 0 ? fmt::format(" of at least {}M", least >> 20) : "");
  return static_cast<size_t>(bytes);
}

uint64_t parse_count(std::string_view text, std::string_view flag, uint64_t least, uint64_t most) {
  const std::optional<uint64_t> count = parse_whole_number(text, most);
  if (!count || *count < least)
    throw Error("{} is '{}'; expected a whole number from {} {}", flag, text, least,
                most == UINT64_MAX ? "on" : fmt::format("to {}", most));
  return *count;
}

double parse_seconds(std::string_view text, std::string_view flag) {
  constexpr double kLongest = 1e9; // More would overflow a clock's nanoseconds.
  const double seconds = parse_number(text).value_or(0);
  if (std::isnan(seconds) || seconds <= 0)
    throw Error("{} is '{}'; expected a positive number of seconds", flag, text);
  return std::min(seconds, kLongest);
}

size_t parse_choice(std::string_view text, const Strings& choices, std::string_view flag) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end())
    throw Error("{} is '{}'; expected one of {}", flag, text, join(choices));
  return found - choices.begin();
}

OnMismatch parse_on_mismatch(std::string_view text, std::string_view flag) {
  return static_cast<OnMismatch>(parse_choice(text, {"warn", "raise", "fallback"}, flag));
}

Filter::Once parse_once(std::string_view text, std::string_view flag) {
  return text.empty()
             ? Filter::Once::No
             : static_cast<Filter::Once>(1 + parse_choice(text, {"name", "signature"}, flag));
}

bool is_quoted_command(const std::string& word) {
  std::error_code ignored;
  return contains(word, " ") && !fs::exists(word, ignored);
}

Spec check_spec(Strings command) {
  if (command.size() != 1 || !is_quoted_command(command.front()))
    std::ranges::transform(command, command.begin(), shell_word);
  return {"exec", {{"cmd", join(command, " ")}, {"role", "check"}}};
}

} // namespace culpa
