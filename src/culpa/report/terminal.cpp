#include "culpa/report/terminal.h"

#include <algorithm>

#include <fmt/core.h>

#include "culpa/finding/wording.h"
#include "culpa/report/phrases.h"
#include "culpa/report/screen.h"

namespace culpa {
namespace {

using Style = Screen::Style;

/// Past these, a list is cut short. The JSON report has all of it.
constexpr size_t kMostNodes = 12;
constexpr size_t kMostEntries = 8;
constexpr size_t kMostNamesInLine = 3;
constexpr size_t kMostSteps = 24;
constexpr size_t kMostMessageLines = 12;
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

class Page {
public:
  Page(const Report& report, Screen screen) : report_(report), screen_(std::move(screen)) {}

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
      section("Downstream", downstream_lines(*report_.diff, kMostEntries));
      section("Matched by value", renamed_lines(*report_.diff));
      section("Not compared", unmatched_lines(*report_.diff, kMostEntries));
    }
    if (report_.conversion)
      section("The conversion", conversion_lines(*report_.conversion, kMostEntries));
    workaround();
    section("Known from the baseline", in_brief(report_.known));
    section("Suspects", in_brief(report_.suspects));
    section("Unchecked", unchecked_lines(report_, kMostNamesInLine));
    section("Notes", report_.notes);
    footer();
    return std::move(screen_).take();
  }

private:
  void heading(std::string_view title) {
    screen_.verbatim("");
    screen_.prose(title, 0, Style::Bold);
  }
  void items(const Strings& lines, size_t most, size_t depth = 1) {
    for (size_t k = 0; k < std::min(lines.size(), most); ++k)
      screen_.prose(lines[k], depth);
    if (lines.size() > most)
      more(lines.size() - most, depth);
  }
  void more(size_t count, size_t depth) {
    screen_.prose(fmt::format("... and {} more", count), depth, Style::Faint);
  }
  void section(std::string_view title, const Strings& lines, size_t most = kMostEntries) {
    if (!lines.empty())
      heading(title);
    items(lines, most);
  }
  void table(std::string_view title, std::span<const Row> rows) {
    if (rows.empty())
      return;
    heading(title);
    screen_.table(table_of(report_, rows), 1);
  }

  void failure(const std::string& message, const std::optional<Mismatch>& mismatch) {
    if (!message.empty())
      items(split(shorten(message, 1200), '\n'), kMostMessageLines);
    if (!mismatch)
      return;
    screen_.prose(fmt::format("'{}': {}", mismatch->value, summary(*mismatch)), 1);
    for (const ElementRecord& element : mismatch->worst)
      screen_.prose(summary(element), 2);
  }

  void whole_model() {
    if (!report_.culprits.empty() || (report_.failure.empty() && !report_.mismatch))
      return;
    heading(whole_title(report_));
    failure(report_.failure, report_.mismatch);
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
      items(repeats, kMostEntries, 2);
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
    heading(fmt::format("Culprit {}: {}{}", index + 1, name_of(finding.kind),
                        has_blame(report_) ? "; " + blame_of(finding) : ""));
    if (!finding.within.empty())
      screen_.prose(whereabouts(finding), 1);
    nodes(finding, finding.nodes, 1);
    if (!finding.counterpart.empty())
      screen_.prose("In the reference model:", 1);
    nodes(finding, finding.counterpart, 2);
    if (!finding.nodes.empty())
      screen_.verbatim("");
    failure(finding.message, finding.mismatch);
    items(remarks(finding), kMostSteps);
    if (!finding.command.empty())
      screen_.verbatim("Reproduce: " + finding.command, 1, Style::Bold);
  }

  void rows() {
    if (report_.conversion) {
      const std::span ranking(report_.conversion->ranking);
      std::vector<Row> worst;
      for (const size_t position : ranking.first(std::min(ranking.size(), kMostNodes)))
        worst.push_back(report_.rows.at(position));
      table("The nodes that add the most relative error", worst);
      if (ranking.size() > kMostNodes)
        more(ranking.size() - kMostNodes, 1);
    } else if (report_.alignment && (report_.verdict == Verdict::Pass || report_.healed)) {
      return;
    } else if (report_.searched && !report_.watch && !report_.diff) {
      table("Where the error grows", growth_of(report_.rows));
    } else {
      table("Each " + row_unit(report_), report_.rows);
    }
  }

  void workaround() {
    if (!report_.workaround)
      return;
    heading(report_.script ? "Workaround, tried on the script"
                           : "Workaround, tried on the whole model");
    screen_.prose(report_.workaround->summary, 1, Style::Green);
    if (!report_.workaround->model.empty())
      screen_.prose(fmt::format("It is {} in the output folder.", report_.workaround->model), 1);
    if (!report_.workaround->code.empty())
      for (const std::string& line : split(report_.workaround->code, '\n'))
        screen_.verbatim(line, 2);
  }

  void footer() {
    screen_.verbatim("");
    if (report_.alignment)
      screen_.prose(coverage_of(*report_.alignment));
    if (report_.healed && !report_.conversion)
      screen_.prose(kHealed);
    screen_.prose(effort(report_), 0, Style::Faint);
  }

  const Report& report_;
  Screen screen_;
};

} // namespace

std::string render_for_terminal(const Report& report, bool use_colour, size_t width) {
  return Page(report, Screen(use_colour, width)).render();
}

} // namespace culpa
