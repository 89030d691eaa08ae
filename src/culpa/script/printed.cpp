#include "culpa/script/printed.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace culpa::script {
namespace {

/// PyTorch names the autograd node in a printed tensor, and a compiled graph has its own.
constexpr std::string_view kGradFn = "grad_fn=<";
constexpr std::string_view kAddress = "0x";

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }

/// How many bytes at the start of `text` are of no account.
size_t ignored_length(std::string_view text) {
  if (text.starts_with(kGradFn))
    return std::min(text.find('>'), text.size());
  if (text.starts_with(kAddress))
    return std::min(text.find_first_not_of("0123456789abcdef", kAddress.size()), text.size());
  return std::isspace(static_cast<unsigned char>(text.front())) ? 1 : 0;
}

/// How many bytes at the start of `text` are a number.
size_t number_length(std::string_view text) {
  const size_t sign = text.starts_with('-') ? 1 : 0;
  if (text.size() == sign || !is_digit(text[sign]))
    return 0;
  double ignored = 0;
  return std::from_chars(text.begin(), text.end(), ignored).ptr - text.begin();
}

/// What a change of one in its last digit comes to. Zero for an integer.
double last_place(const std::string& number) {
  const size_t exponent = std::min(number.find_first_of("eE"), number.size());
  const size_t point = std::min(number.find('.'), exponent);
  if (point == number.size())
    return 0;
  const double scale = exponent < number.size() ? std::strtod(&number[exponent + 1], nullptr) : 0;
  return std::pow(10, scale - static_cast<double>(exponent - std::min(point + 1, exponent)));
}

bool is_within_rounding(const std::string& actual, const std::string& expected, double rounding) {
  const std::optional<double> got = parse_number(actual), wanted = parse_number(expected);
  const double place = last_place(expected);
  if (!got || !wanted || (place == 0 && last_place(actual) == 0))
    return actual == expected;
  // Of a short form such as "0.5", or "3.", the last digit is no rounding error.
  const double least = std::abs(*wanted) < 10 * place ? 0 : std::min(place, last_place(actual));
  return std::abs(*got - *wanted) <= 1.01 * (least < 1 ? least : 0) + rounding * std::abs(*wanted);
}

} // namespace

PrintedText::PrintedText(std::string_view text) : lines_(parse(text)) {}

std::vector<PrintedText::Line> PrintedText::parse(std::string_view text) {
  std::vector<Line> lines;
  for (std::string& each : split(text, '\n')) {
    Line& line = lines.emplace_back(Line{std::move(each)});
    for (std::string_view rest = line.text; !rest.empty();) {
      size_t length = ignored_length(rest);
      if (length == 0) {
        length = number_length(rest);
        if (length > 0)
          line.numbers.emplace_back(rest.substr(0, length));
        line.words += length > 0 ? '\0' : rest.front();
      }
      rest.remove_prefix(std::max<size_t>(length, 1));
    }
    // Its name gets a line of its own if it is too long.
    if (trim(line.text).starts_with(kGradFn) && lines.size() > 1) {
      lines[lines.size() - 2].words += line.words;
      lines.pop_back();
    }
  }
  return lines;
}

void PrintedText::allow_variation(std::string_view other) {
  const std::vector<Line> others = parse(other);
  const size_t common = std::min(lines_.size(), others.size());
  size_t first_unlike = common;
  for (size_t position = 0; position < common; ++position) {
    const Line &own = lines_[position], &theirs = others[position];
    if (own.words != theirs.words || own.numbers.size() != theirs.numbers.size()) {
      varying_lines_.insert(position);
      first_unlike = std::min(first_unlike, position);
      continue;
    }
    for (size_t k = 0; k < own.numbers.size(); ++k)
      if (own.numbers[k] != theirs.numbers[k])
        varying_numbers_.emplace(own.words, k);
  }
  if (others.size() != lines_.size())
    aligned_ = std::min(aligned_.value_or(first_unlike), first_unlike);
}

bool PrintedText::matches(const Line& actual, size_t position, double rounding) const {
  const Line& expected = lines_[position];
  if (varying_lines_.contains(position))
    return true;
  if (actual.words != expected.words || actual.numbers.size() != expected.numbers.size())
    return false;
  for (size_t k = 0; k < expected.numbers.size(); ++k)
    if (!varying_numbers_.contains({expected.words, k}) &&
        !is_within_rounding(actual.numbers[k], expected.numbers[k], rounding))
      return false;
  return true;
}

std::optional<PrintedText::Difference> PrintedText::first_difference(std::string_view actual,
                                                                     double rounding) const {
  const std::vector<Line> others = parse(actual);
  const auto text_at = [](const std::vector<Line>& lines, size_t position) {
    return position < lines.size() ? lines[position].text : std::string();
  };
  const size_t count = aligned_.value_or(std::max(lines_.size(), others.size()));
  for (size_t position = 0; position < count; ++position)
    if (position >= std::min(lines_.size(), others.size()) ||
        !matches(others[position], position, rounding))
      return Difference{position + 1, text_at(lines_, position), text_at(others, position)};
  return std::nullopt;
}

} // namespace culpa::script
