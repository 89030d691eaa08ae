#include "culpa/report/table.h"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "culpa/finding/error_size.h"

namespace culpa {
namespace {

using Content = Table::Content;
using Side = Row::Measure Row::*;

struct Field {
  Table::Column column;
  std::function<std::string(const Row&)> cell;
};

Field verdict(std::string title, Side side) {
  return {{std::move(title), Content::Verdict},
          [=](const Row& row) { return (row.*side).verdict; }};
}

Field score(std::string title, Side side, double Row::Measure::* which, int dispensability) {
  return {{std::move(title), Content::Number, dispensability},
          [=](const Row& row) { return is_measured(row.*side) ? roughly(row.*side.*which) : ""; }};
}

Field relative(std::string title, Side side, int dispensability = 0) {
  return {{std::move(title), Content::Number, dispensability}, [=](const Row& row) {
            return is_measured(row.*side) ? percent((row.*side).relative_rms_error) : "";
          }};
}

template <typename Count>
Field count(std::string title, Count of, int dispensability = 0) {
  return {{std::move(title), Content::Number, dispensability},
          [=](const Row& row) { return std::to_string(std::invoke(of, *row.tally)); }};
}

/// A figure that exists only once a call has been checked.
template <typename Text>
Field statistic(std::string title, int dispensability, Text of) {
  return {{std::move(title), Content::Number, dispensability},
          [=](const Row& row) { return row.tally->checked > 0 ? of(*row.tally) : ""; }};
}

std::vector<Field> hook_fields(const Report& report) {
  using Tally = Row::Tally;
  std::vector<Field> fields = {
      count("checked", &Tally::checked),
      count("failed", &Tally::failed),
      count("unchecked", [](const Tally& each) { return each.calls - each.checked; }),
      statistic("largest error", 2,
                [](const Tally& each) { return fmt::format("{:.1e}", each.max_absolute_error); }),
      relative("relative error", &Row::local, 1),
      statistic("total ms", 3,
                [](const Tally& each) { return fmt::format("{:.3f}", 1e3 * each.seconds); })};
  const double all_seconds = seconds_in_calls(report);
  if (report.watch->shows_times && all_seconds > 0) {
    fields.push_back(statistic("each ms", 4, [](const Tally& each) {
      return fmt::format("{:.3f}", 1e3 * each.seconds / static_cast<double>(each.checked));
    }));
    fields.push_back(statistic("share", 3, [=](const Tally& each) {
      return fmt::format("{:.1f}%", 100 * each.seconds / all_seconds);
    }));
  }
  return fields;
}

std::vector<Field> measure_fields(const Report& report) {
  if (report.watch)
    return hook_fields(report);
  if (report.conversion)
    return {relative("error it adds", &Row::local), relative("error so far", &Row::accumulated)};
  if (report.alignment)
    return {verdict("verdict", &Row::local), relative("error it adds", &Row::local),
            relative("error so far", &Row::accumulated)};
  if (report.diff)
    return {verdict("verdict", &Row::accumulated),
            score("times the tolerance", &Row::accumulated, &Row::Measure::worst_score, 1),
            relative("relative error", &Row::accumulated)};
  return {verdict("this node", &Row::local),
          relative("error it adds", &Row::local, 1),
          score("times rounding", &Row::local, &Row::Measure::rms_score, 2),
          verdict("model so far", &Row::accumulated),
          relative("error so far", &Row::accumulated, 1),
          score("times rounding", &Row::accumulated, &Row::Measure::rms_score, 2)};
}

} // namespace

bool is_measured(const Row::Measure& measure) {
  return !measure.verdict.empty() && measure.verdict != "unchecked";
}

std::string row_unit(const Report& report) {
  if (report.watch)
    return report.watch->unit;
  return report.diff ? "tensor" : "node";
}

Table table_of(const Report& report, std::span<const Row> rows) {
  std::vector<Field> fields = {{{row_unit(report), Content::Name}, &Row::name}};
  if (!report.watch && std::ranges::any_of(rows, [](const Row& row) { return !row.op.empty(); }))
    fields.push_back({{"op", Content::Name}, &Row::op});
  std::ranges::move(measure_fields(report), std::back_inserter(fields));

  Table table;
  for (const Field& field : fields)
    table.columns.push_back(field.column);
  for (const Row& row : rows) {
    Table::Line& line = table.lines.emplace_back();
    line.verdict = (report.diff ? row.accumulated : row.local).verdict;
    for (const Field& field : fields)
      line.cells.push_back(printable(field.cell(row)));
  }
  return table;
}

} // namespace culpa
