// A report's rows as cells of text, the same for the terminal and the web page.
#pragma once

#include <span>

#include "culpa/finding/finding.h"

namespace culpa {

struct Table {
  enum class Content : uint8_t { Name, Verdict, Number };

  struct Column {
    std::string title;
    Content content = Content::Number;
    /// Where space is short, the columns with the highest of these go first. 0 always stays.
    int dispensability = 0;
  };

  struct Line {
    /// A cell is empty where nothing was measured.
    Strings cells;
    std::string verdict;
  };

  /// Those with names come first.
  std::vector<Column> columns;
  std::vector<Line> lines;
};

bool is_measured(const Row::Measure& measure);

/// What the report has a row for: "node", "tensor", "op" or "kernel".
std::string row_unit(const Report& report);

/// Some or all of a report's rows, under the columns that suit its kind.
Table table_of(const Report& report, std::span<const Row> rows);

} // namespace culpa
