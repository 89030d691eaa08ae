// Lines, paragraphs and tables, fitted to a terminal.
#pragma once

#include "culpa/report/table.h"

namespace culpa {

/// How many columns printable text takes. East Asian characters take two.
size_t display_width(std::string_view text);

/// All text is made printable here, so none of the user's can steer the terminal.
class Screen {
public:
  enum class Style : uint8_t { Plain = 0, Bold = 1, Faint = 2, Red = 31, Green = 32, Yellow = 33 };

  /// A `width` of 0 is no limit.
  Screen(bool use_colour, size_t width) : use_colour_(use_colour), width_(width) {}

  /// One line however long, so that it can be copied.
  void verbatim(std::string_view text, size_t depth = 0, Style style = Style::Plain);
  /// Breaks at spaces, except between backticks.
  void prose(std::string_view text, size_t depth = 0, Style style = Style::Plain);
  /// If it is too wide, names get lines of their own, and then columns are left out.
  void table(const Table& table, size_t depth);

  std::string take() && { return std::move(text_); }

private:
  bool fits(size_t columns) const { return width_ == 0 || columns <= width_; }

  bool use_colour_;
  size_t width_;
  std::string text_;
};

} // namespace culpa
