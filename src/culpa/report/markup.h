// HTML and XML in which a user's text cannot become anything but text.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include <fmt/core.h>

namespace culpa {

/// Finished HTML or XML. Any other string is escaped on its way in.
struct Markup {
  std::string source;

  bool empty() const { return source.empty(); }
  Markup& operator+=(const Markup& more) {
    source += more.source;
    return *this;
  }
};

/// Fit for an element or a quoted attribute. What `printable` spells out is spelt out here too.
Markup escape(std::string_view text);
/// As `escape`, but line breaks stay.
Markup escape_lines(std::string_view text);

namespace detail {

inline std::string_view markup_argument(const Markup& finished) { return finished.source; }
inline std::string markup_argument(std::string_view text) { return escape(text).source; }
inline double markup_argument(double number) { return number; }
auto markup_argument(std::integral auto number) { return number; }

} // namespace detail

/// As `fmt::format`, with every string among the arguments escaped.
template <typename... Arguments>
Markup
markup(fmt::format_string<decltype(detail::markup_argument(std::declval<Arguments>()))...> pattern,
       const Arguments&... arguments) {
  return {fmt::format(pattern, detail::markup_argument(arguments)...)};
}

} // namespace culpa
