#include "culpa/report/terminal.h"

#include <algorithm>

#include <fmt/core.h>

#include "culpa/finding/wording.h"
#include "culpa/report/advice.h"
#include "culpa/report/phrases.h"
#include "culpa/report/screen.h"

namespace culpa {
namespace {

using Style = Screen::Style;

/// Past these, a list is cut short, unless the report is verbose.
constexpr size_t kMostNodes = 8;
constexpr size_t kMostRows = 12;
constexpr size_t kMostEntries = 8;
constexpr size_t kMostElements = 3;
constexpr size_t kMostNamesInLine = 3;
constexpr size_t kMostSteps = 24;
constexpr size_t kWidestName = 48;

Style style_of(Verdict verdict) {
  if (verdict == Verdict::Inconclusive)
    return Style::Yellow;
  return verdict == Verdict::Pass ? Style::Green : Style::Red;
}

/// The rows at which the accumulated error reaches a new high, at least twice the last.
std::vector<Row> growth_of(const std::vector<Row>& rows) {
  std::vector<Row> steps;
  double high = 0;
  for (const Row& row : rows)
    if (row.accumulated.relative_rms_error > 2 * high) {
      high = row.accumulated.relative_rms_error;
      steps.push_back(row);
    }
  return steps;
}

bool is_bad(const Row::Measure& measure) {
  return measure.verdict == "fail" || measure.verdict == "suspect";
}

/// The rows that are at fault or, if there are none, those whose results are wrong.
std::vector<Row> failing_rows(const std::vector<Row>& rows) {
  std::vector<Row> failing;
  for (const auto side : {&Row::local, &Row::accumulated})
    if (failing.empty())
      std::ranges::copy_if(rows, std::back_inserter(failing), is_bad, side);
  return failing;
}

class Page {
public:
  Page(const Report& report, const TerminalOptions& options)
      : report_(report), screen_(options.use_colour, options.width),
        is_verbose_(options.is_verbose) {}

  std::string render() && {
    screen_.prose(headline(report_), 0, style_of(report_.verdict));
    whole_model();
    culprits();
    rows();
    if (report_.watch) {
      section("NaN and infinity", non_finite_lines(*report_.watch));
      section("How the relative error builds up", growth_lines(*report_.watch), kMostSteps);
    }
    if (report_.diff) {
      section("Downstream", downstream_lines(*report_.diff, limit(kMostEntries)));
      section("Matched by value", renamed_lines(*report_.diff));
      section("Not compared", unmatched_lines(*report_.diff, limit(kMostEntries)));
    }
    if (report_.conversion)
      section("The conversion", conversion_lines(*report_.conversion, limit(kMostEntries)));
    section("Known from the baseline", in_brief(report_.known));
    section("Suspects", in_brief(report_.suspects));
    section("Unchecked", unchecked_lines(report_, limit(kMostNamesInLine)));
    section("Notes", report_.notes);
    footer();
    advice();
    return std::move(screen_).take();
  }

private:
  size_t limit(size_t most) const { return is_verbose_ ? SIZE_MAX : most; }

  void heading(std::string_view title) {
    screen_.verbatim("");
    screen_.prose(title, 0, Style::Bold);
  }
  void items(const Strings& lines, size_t most, size_t depth = 1) {
    const size_t shown = std::min(lines.size(), limit(most));
    for (size_t k = 0; k < shown; ++k)
      screen_.prose(lines[k], depth);
    if (shown < lines.size())
      screen_.prose(fmt::format("... and {} more, which --verbose shows", lines.size() - shown),
                    depth, Style::Faint);
  }
  void section(std::string_view title, const Strings& lines, size_t most = kMostEntries) {
    if (!lines.empty())
      heading(title);
    items(lines, most);
  }
  /// Some of the report's rows.
  void table(std::string_view title, std::span<const Row> rows, size_t most) {
    if (rows.empty())
      return;
    heading(title);
    rows = rows.first(std::min(rows.size(), limit(most)));
    screen_.table(table_of(report_, rows), 1);
    if (rows.size() < report_.rows.size())
      screen_.prose(fmt::format("This is {} of the report's {} rows{}.", rows.size(),
                                report_.rows.size(), is_verbose_ ? "" : "; --verbose shows more"),
                    1, Style::Faint);
  }

  void message(const std::string& whole, const std::string& folder) {
    const std::string shown = is_verbose_ ? whole : gist_of(whole);
    for (const std::string& line : split(shown, '\n'))
      screen_.prose(line, 1);
    if (shown.size() < trim(whole).size())
      screen_.prose(folder.empty() ? "The whole message is in the JSON report."
                                   : fmt::format("The whole message is in {}/issue.md.", folder),
                    1, Style::Faint);
  }

  void mismatch(const Mismatch& found) {
    screen_.prose(fmt::format("'{}': {}", found.value, summary(found)), 1);
    for (size_t k = 0; k < std::min(found.worst.size(), limit(kMostElements)); ++k)
      screen_.prose(summary(found.worst[k]), 2);
  }

  void whole_model() {
    if (!report_.culprits.empty() || (report_.failure.empty() && !report_.mismatch))
      return;
    heading(whole_title(report_));
    if (!report_.failure.empty())
      message(report_.failure, "");
    if (report_.mismatch)
      mismatch(*report_.mismatch);
  }

  void culprits() {
    for (const auto& [group, members] : groups_of(report_.culprits)) {
      culprit(members.front());
      Strings repeats;
      for (const size_t index : std::span(members).subspan(1))
        repeats.push_back(repeat_title(report_.culprits[index], index, kMostNamesInLine));
      if (!repeats.empty())
        screen_.prose(fmt::format("The same bug is in {}:", counted(repeats.size(), "more place")),
                      1);
      items(repeats, kMostElements, 2);
    }
  }

  void nodes(const Finding& finding, const std::vector<NodeRecord>& records, size_t depth) {
    size_t width = 0;
    for (const NodeRecord& node : records)
      width = std::clamp(display_width(node.name), width, kWidestName);
    Strings lines;
    for (const NodeRecord& node : records)
      lines.push_back(fmt::format("{:<{}}  {}{}{}", node.name, width, signature_of(finding, node),
                                  whereabouts(node).empty() ? "" : "  ", whereabouts(node)));
    items(lines, kMostNodes, depth);
  }

  void culprit(size_t index) {
    const Finding& finding = report_.culprits[index];
    heading(fmt::format("Culprit {}: {}{}", index + 1, problem_of(finding),
                        has_blame(report_) ? "; " + blame_of(finding) : ""));
    if (!finding.within.empty())
      screen_.prose(whereabouts(finding), 1);
    nodes(finding, finding.nodes, 1);
    if (!finding.counterpart.empty())
      screen_.prose("In the reference model:", 1);
    nodes(finding, finding.counterpart, 2);
    if (!finding.nodes.empty())
      screen_.verbatim("");
    if (!finding.message.empty())
      message(finding.message, finding.reproducer);
    if (finding.mismatch)
      mismatch(*finding.mismatch);
    items(remarks(finding), kMostSteps);
    if (finding.offers_command())
      screen_.verbatim("Reproduce: " + finding.command, 1, Style::Bold);
  }

  void rows() {
    if (report_.conversion) {
      std::vector<Row> ranked;
      for (const size_t position : report_.conversion->ranking)
        ranked.push_back(report_.rows.at(position));
      table("The nodes that add the most error", ranked, kMostRows);
    } else if (is_verbose_ || (report_.watch && report_.watch->shows_times)) {
      table("Each " + row_unit(report_), report_.rows, SIZE_MAX);
    } else if (report_.alignment && (report_.verdict == Verdict::Pass || report_.healed)) {
      return;
    } else if (report_.searched && !report_.watch && !report_.diff) {
      table("Where the error grows", growth_of(report_.rows), kMostSteps);
    } else {
      table(fmt::format("The {}s that go wrong", row_unit(report_)), failing_rows(report_.rows),
            kMostRows);
    }
  }

  void footer() {
    screen_.verbatim("");
    if (report_.alignment)
      screen_.prose(coverage_of(*report_.alignment));
    if (report_.healed && !report_.conversion)
      screen_.prose(kHealed);
    screen_.prose(effort(report_), 0, Style::Faint);
  }

  void advice() {
    heading(kAdviceTitle);
    for (const auto& [text, code] : next_steps(report_)) {
      if (!code.empty() && !report_.culprits.empty() && code == report_.culprits.front().command)
        continue; // It is under its culprit already.
      screen_.prose(text, 1);
      if (!code.empty())
        for (const std::string& line : split(code, '\n'))
          screen_.verbatim(line, 2, Style::Bold);
    }
  }

  const Report& report_;
  Screen screen_;
  bool is_verbose_;
};

} // namespace

std::string render_for_terminal(const Report& report, const TerminalOptions& options) {
  return Page(report, options).render();
}

} // namespace culpa
