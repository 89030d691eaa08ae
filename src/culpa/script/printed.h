#pragma once

#include <optional>
#include <set>

#include "culpa/support/text.h"

namespace culpa::script {

/// What a script prints with no compiling, and which parts of that change from run to run.
class PrintedText {
public:
  struct Difference {
    /// Counted from 1.
    size_t line = 0;
    std::string expected;
    std::string actual;
  };

  explicit PrintedText(std::string_view text);

  /// Takes the text of another run with no compiling. Where that differs, anything may be printed.
  void allow_variation(std::string_view other);
  /// A number with a fraction may be off by one in its last digit, or by the share `rounding`.
  std::optional<Difference> first_difference(std::string_view actual, double rounding) const;
  /// Whether some part is not compared, since it varies.
  bool varies() const { return !varying_numbers_.empty() || !varying_lines_.empty() || aligned_; }

private:
  struct Line {
    std::string text;
    /// With no numbers and no spaces.
    std::string words;
    Strings numbers;
  };

  static std::vector<Line> parse(std::string_view text);
  bool matches(const Line& actual, size_t position, double rounding) const;

  std::vector<Line> lines_;
  /// By the words of a line and a place among its numbers, so that a timing is excused in each line
  /// that reports one, even where two runs happened to agree.
  std::set<std::pair<std::string, size_t>> varying_numbers_;
  std::set<size_t> varying_lines_;
  /// Set if two runs print different counts of lines: how many of them can still be paired.
  std::optional<size_t> aligned_;
};

} // namespace culpa::script
