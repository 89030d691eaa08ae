#include "culpa/report/phrases.h"

#include <fmt/core.h>

#include "culpa/finding/wording.h"

namespace culpa {
namespace {

std::string quoted_list(Strings names, size_t most) {
  for (std::string& name : names)
    name = fmt::format("'{}'", name);
  return list_in_words(names, most);
}

std::string work_done(const Report& report) {
  if (report.diff)
    return counted(report.diff->compared, "tensor");
  if (report.script)
    return fmt::format("{} of the script, {}", counted(report.script->runs, "run"),
                       counted(report.total_compiles, "compile"));
  const std::string size = counted(report.node_count, report.watch ? report.watch->unit : "node");
  if (report.searched && !report.culprits.empty())
    return fmt::format("{}, {} to locate, {} in all", size, counted(report.compiles, "compile"),
                       report.total_compiles);
  return fmt::format("{}, {}", size, counted(report.total_compiles, "compile"));
}

} // namespace

Strings names_of(const Finding& finding) {
  Strings names;
  for (const NodeRecord& node : finding.nodes)
    names.push_back(node.name);
  if (names.empty())
    names.push_back(subject(finding));
  if (!finding.model.empty())
    names.front().insert(0, finding.model + ": ");
  return names;
}

std::string repeat_title(const Finding& finding, size_t index, size_t most_names) {
  const std::string module = finding.nodes.empty() ? "" : finding.nodes.back().module;
  return fmt::format("culprit {}: {}{}{}", index + 1, list_in_words(names_of(finding), most_names),
                     module.empty() ? "" : ", in module ", module);
}

std::map<size_t, std::vector<size_t>> groups_of(const std::vector<Finding>& findings) {
  std::map<size_t, std::vector<size_t>> groups;
  for (size_t index = 0; index < findings.size(); ++index)
    groups[findings[index].group].push_back(index);
  return groups;
}

std::string blame_of(const Finding& finding) {
  if (finding.blame == Blame::Unclear)
    return "it is unclear who is to blame";
  return fmt::format("the {} is to blame{}", name_of(finding.blame),
                     finding.witness.empty() ? ""
                                             : fmt::format(", as {} confirms", finding.witness));
}

std::string whereabouts(const Finding& finding) {
  return fmt::format("Inside '{}':", join(finding.within, "' > '"));
}

std::string signature_of(const Finding& finding, const NodeRecord& node) {
  return finding.unit == "tensor" ? join(node.outputs) : summary(node);
}

Strings in_brief(const std::vector<Finding>& findings) {
  Strings lines;
  for (const Finding& finding : findings) {
    Strings parts = finding.notes;
    if (finding.mismatch)
      parts.push_back(summary(*finding.mismatch));
    else if (!finding.message.empty())
      parts.push_back(shorten(split(finding.message, '\n').front(), 160));
    lines.push_back(fmt::format("{}: {}", subject(finding),
                                parts.empty() ? problem_of(finding) : join(parts, " ")));
  }
  return lines;
}

std::string_view whole_title(const Report& report) {
  return report.diff ? "The difference" : "The whole model";
}

Strings unchecked_lines(const Report& report, size_t most) {
  std::map<std::string, Strings> by_reason;
  for (const Unchecked& each : report.unchecked) {
    Strings& names = by_reason[each.reason];
    if (!each.name.empty())
      names.push_back(each.name);
  }
  Strings lines;
  for (const auto& [reason, names] : by_reason)
    lines.push_back(names.empty() ? reason
                                  : fmt::format("{}: {}", quoted_list(names, most), reason));
  return lines;
}

Strings non_finite_lines(const WatchRecord& watch) {
  Strings lines;
  for (const auto& [what, call] :
       {std::pair("NaN", &watch.first_nan), {"infinity", &watch.first_infinity}})
    if (*call)
      lines.push_back(fmt::format("The first {} is made by {}{}.", what, summary(**call),
                                  (*call)->side == "target" ? ", on the target alone" : ""));
  return lines;
}

Strings growth_lines(const WatchRecord& watch) {
  Strings lines;
  for (const auto& [call, error] : watch.growth)
    lines.push_back(fmt::format("{} after {}", percent(error), summary(call)));
  return lines;
}

Strings unmatched_lines(const DiffRecord& diff, size_t most) {
  Strings lines;
  if (!diff.missing.empty())
    lines.push_back("Missing from the actual side: " + quoted_list(diff.missing, most));
  if (!diff.extra.empty())
    lines.push_back("Extra on the actual side: " + quoted_list(diff.extra, most));
  return lines;
}

Strings renamed_lines(const DiffRecord& diff) {
  Strings lines;
  for (const auto& [expected, actual] : diff.renamed)
    lines.push_back(fmt::format("'{}' was compared with '{}'.", expected, actual));
  return lines;
}

Strings downstream_lines(const DiffRecord& diff, size_t most) {
  Strings names;
  for (const Finding& finding : diff.downstream)
    names.push_back(finding.nodes.front().name);
  if (names.empty())
    return {};
  return {"Later tensors that differ, perhaps only as a result: " + quoted_list(names, most)};
}

std::string coverage_of(const AlignmentRecord& alignment) {
  const auto& [ours, theirs] = alignment.coverage;
  return fmt::format("The results of {} of the model's {} were matched, and of {} of the reference "
                     "model's {}.",
                     ours.matched, counted(ours.nodes, "node"), theirs.matched, theirs.nodes);
}

Strings conversion_lines(const ConversionRecord& conversion, size_t most) {
  Strings lines;
  if (!conversion.first_overflow.empty())
    lines.push_back(fmt::format("The first overflow is in '{}'.", conversion.first_overflow));
  if (conversion.keep_in_float32 && !conversion.keep_in_float32->empty())
    lines.push_back(fmt::format("With {} in float32, the whole model passes.",
                                quoted_list(*conversion.keep_in_float32, most)));
  return lines;
}

std::string effort(const Report& report) {
  std::string text = fmt::format("{}, {:.1f} s.", work_done(report), report.seconds);
  if (report.verdict == Verdict::Pass && report.sensitivity > 0)
    text.insert(0, fmt::format("This run rules out errors of more than about {} of a result. ",
                               percent(report.sensitivity)));
  if (report.watch && !report.target.name.empty()) // A hook's headline may not name it.
    text += fmt::format(" Target: {}.", label(report.target));
  if (!report.reference.name.empty())
    text += fmt::format(" Reference: {}.", label(report.reference));
  return text;
}

} // namespace culpa
