#include "culpa/report/terminal.h"

#include <algorithm>
#include <map>
#include <span>

#include <fmt/core.h>

#include "culpa/finding/wording.h"

namespace culpa {
namespace {

/// Past these, a list is cut short. The JSON report has all of it.
constexpr size_t kMostNodes = 12;
constexpr size_t kMostEntries = 8;
constexpr size_t kMostSteps = 24;
constexpr size_t kMostMessageLines = 12;
constexpr size_t kWidestName = 48;

enum class Style : uint8_t { Plain = 0, Bold = 1, Faint = 2, Red = 31, Green = 32, Yellow = 33 };

Style style_of(Verdict verdict) {
  if (verdict == Verdict::Inconclusive)
    return Style::Yellow;
  return verdict == Verdict::Pass ? Style::Green : Style::Red;
}

Strings names_of(const Finding& finding) {
  Strings names;
  for (const NodeRecord& node : finding.nodes)
    names.push_back(node.name);
  return names;
}

std::string blame_of(const Finding& finding) {
  if (finding.blame == Blame::Unclear)
    return "it is unclear who is to blame";
  return fmt::format("the {} is to blame{}", name_of(finding.blame),
                     finding.witness.empty() ? ""
                                             : fmt::format(", as {} confirms", finding.witness));
}

std::string cell(const Row::Measure& measure) {
  if (measure.verdict == "unchecked")
    return fmt::format("{:<9} {:>9} {:>9}", measure.verdict, "", "");
  return fmt::format("{:<9} {:>9.3g} {:>9.1e}", measure.verdict, measure.rms_score,
                     measure.relative_rms_error);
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
  Page(const Report& report, bool use_colour) : report_(report), use_colour_(use_colour) {}

  std::string render() && {
    line(headline(report_), style_of(report_.verdict));
    whole_model();
    culprits();
    if (report_.watch)
      calls(*report_.watch);
    else
      table();
    workaround();
    suspects();
    unchecked();
    section("Notes", report_.notes);
    footer();
    return std::move(text_);
  }

private:
  /// All text passes through here, so none of the user's can steer the terminal.
  void line(std::string_view content, Style style = Style::Plain) {
    if (use_colour_ && style != Style::Plain)
      text_ += fmt::format("\x1b[{}m{}\x1b[0m\n", static_cast<int>(style), printable(content));
    else
      text_ += printable(content) + '\n';
  }
  void heading(std::string_view title) {
    line("");
    line(title, Style::Bold);
  }
  void item(std::string_view content, size_t depth = 1, Style style = Style::Plain) {
    line(fmt::format("{:{}}{}", "", 2 * depth, content), style);
  }
  void items(const Strings& lines, size_t most, size_t depth = 1) {
    for (size_t k = 0; k < std::min(lines.size(), most); ++k)
      item(lines[k], depth);
    if (lines.size() > most)
      item(fmt::format("... and {} more", lines.size() - most), depth, Style::Faint);
  }
  void section(std::string_view title, const Strings& lines) {
    if (!lines.empty())
      heading(title);
    items(lines, kMostEntries);
  }

  void failure(const std::string& message, const std::optional<Mismatch>& mismatch) {
    if (!message.empty())
      items(split(shorten(message, 1200), '\n'), kMostMessageLines);
    if (!mismatch)
      return;
    item(fmt::format("'{}': {}", mismatch->value, summary(*mismatch)));
    for (const ElementRecord& element : mismatch->worst)
      item(summary(element), 2);
  }

  void whole_model() {
    if (!report_.culprits.empty() || (report_.failure.empty() && !report_.mismatch))
      return;
    heading("The whole model");
    failure(report_.failure, report_.mismatch);
  }

  void culprits() {
    std::map<size_t, std::vector<size_t>> groups;
    for (size_t index = 0; index < report_.culprits.size(); ++index)
      groups[report_.culprits[index].group].push_back(index);
    for (const auto& [group, members] : groups) {
      culprit(members.front());
      Strings repeats;
      for (const size_t index : std::span(members).subspan(1))
        repeats.push_back(fmt::format("culprit {}: {}", index + 1,
                                      list_in_words(names_of(report_.culprits[index]), 3)));
      if (!repeats.empty())
        item(fmt::format("The same bug is in {}:", counted(repeats.size(), "more place")));
      items(repeats, kMostEntries, 2);
    }
  }

  void culprit(size_t index) {
    const Finding& finding = report_.culprits[index];
    heading(fmt::format("Culprit {}: {}; {}", index + 1, name_of(finding.kind), blame_of(finding)));
    if (!finding.within.empty())
      item(fmt::format("Inside '{}':", join(finding.within, "' > '")));
    size_t width = 0;
    for (const NodeRecord& node : finding.nodes)
      width = std::clamp(node.name.size(), width, kWidestName);
    Strings nodes;
    for (const NodeRecord& node : finding.nodes)
      nodes.push_back(fmt::format("{:<{}}  {}{}{}", node.name, width, summary(node),
                                  node.source.empty() ? "" : "  at ", node.source));
    items(nodes, kMostNodes);
    line("");
    failure(finding.message, finding.mismatch);
    items(remarks(finding), kMostSteps);
    if (!finding.command.empty())
      item(fmt::format("Reproduce: {}", finding.command), 1, Style::Bold);
  }

  void table() {
    if (report_.rows.empty())
      return;
    heading(report_.searched ? "Where the error grows" : "Each node");
    const std::vector<Row> rows = report_.searched ? growth_of(report_.rows) : report_.rows;
    size_t names = 4, ops = 2;
    for (const Row& row : rows) {
      names = std::clamp(row.name.size(), names, kWidestName);
      ops = std::clamp(row.op.size(), ops, kWidestName);
    }
    item(fmt::format("{:<{}}  {:<{}}  {:<9} {:>9} {:>9}  {:<9} {:>9} {:>9}", "node", names, "op",
                     ops, "alone", "x noise", "relative", "in place", "x noise", "relative"),
         1, Style::Faint);
    for (const Row& row : rows)
      item(fmt::format("{:<{}}  {:<{}}  {}  {}", row.name, names, row.op, ops, cell(row.local),
                       cell(row.accumulated)),
           1, row.local.verdict == "fail" ? Style::Red : Style::Plain);
  }

  void calls(const WatchRecord& watch) {
    if (!report_.rows.empty()) {
      heading("Each " + watch.unit);
      tallies(watch);
    }
    Strings firsts, steps;
    for (const auto& [what, call] :
         {std::pair("NaN", &watch.first_nan), {"infinity", &watch.first_infinity}})
      if (*call)
        firsts.push_back(fmt::format("The first {} is made by {}{}.", what, summary(**call),
                                     (*call)->side == "target" ? ", on the target alone" : ""));
    section("NaN and infinity", firsts);
    for (const auto& [call, error] : watch.growth)
      steps.push_back(fmt::format("{:.1e} after {}", error, summary(call)));
    if (!steps.empty())
      heading("How the relative error builds up");
    items(steps, kMostSteps);
  }

  void tallies(const WatchRecord& watch) {
    size_t names = watch.unit.size();
    for (const Row& row : report_.rows)
      names = std::clamp(row.name.size(), names, kWidestName);
    const double all_seconds = seconds_in_calls(report_);
    item(fmt::format("{:<{}}  {:>7} {:>6} {:>9} {:>9} {:>9} {:>9}{}", watch.unit, names, "checked",
                     "failed", "unchecked", "max error", "relative", "total ms",
                     watch.shows_times ? "   each ms  share" : ""),
         1, Style::Faint);
    for (const Row& row : report_.rows) {
      const Row::Tally& tally = *row.tally;
      std::string text = fmt::format("{:<{}}  {:>7} {:>6} {:>9}", row.name, names, tally.checked,
                                     tally.failed, tally.calls - tally.checked);
      if (tally.checked > 0)
        text += fmt::format(" {:>9.1e} {:>9.1e} {:>9.3f}", tally.max_absolute_error,
                            row.local.relative_rms_error, 1e3 * tally.seconds);
      if (tally.checked > 0 && watch.shows_times && all_seconds > 0)
        text += fmt::format(" {:>9.3f} {:>5.1f}%",
                            1e3 * tally.seconds / static_cast<double>(tally.checked),
                            100 * tally.seconds / all_seconds);
      item(text, 1, tally.failed > 0 ? Style::Red : Style::Plain);
    }
  }

  void workaround() {
    if (!report_.workaround)
      return;
    heading("Workaround, tried on the whole model");
    item(report_.workaround->summary, 1, Style::Green);
    if (!report_.workaround->model.empty())
      item(fmt::format("It is {} in the output folder.", report_.workaround->model));
    if (!report_.workaround->code.empty())
      items(split(report_.workaround->code, '\n'), kMostNodes, 2);
  }

  void suspects() {
    Strings lines;
    for (const Finding& suspect : report_.suspects) {
      const std::string detail = suspect.mismatch
                                     ? summary(*suspect.mismatch)
                                     : shorten(split(suspect.message, '\n').front(), 160);
      lines.push_back(fmt::format("{}: {}{}{}", subject(suspect), join(suspect.notes, " "),
                                  detail.empty() ? "" : " ", detail));
    }
    section("Suspects", lines);
  }

  void unchecked() {
    std::map<std::string, Strings> by_reason;
    for (const Unchecked& each : report_.unchecked) {
      Strings& names = by_reason[each.reason];
      if (!each.name.empty())
        names.push_back(fmt::format("'{}'", each.name));
    }
    Strings lines;
    for (const auto& [reason, names] : by_reason)
      lines.push_back(names.empty() ? reason
                                    : fmt::format("{}: {}", list_in_words(names, 3), reason));
    section("Unchecked", lines);
  }

  void footer() {
    line("");
    if (report_.healed)
      line("With the culprits replaced by the reference's values, the whole model passes.");
    std::string effort = counted(report_.total_compiles, "compile");
    if (report_.searched && !report_.culprits.empty())
      effort = fmt::format("{} to locate, {} in all", counted(report_.compiles, "compile"),
                           report_.total_compiles);
    const std::string unit = report_.watch ? report_.watch->unit : "node";
    line(fmt::format("{}, {}, {:.1f} s.{}", counted(report_.node_count, unit), effort,
                     report_.seconds,
                     report_.reference.name.empty()
                         ? ""
                         : fmt::format(" Reference: {}.", label(report_.reference))),
         Style::Faint);
  }

  const Report& report_;
  bool use_colour_;
  std::string text_;
};

} // namespace

std::string render_for_terminal(const Report& report, bool use_colour) {
  return Page(report, use_colour).render();
}

} // namespace culpa
