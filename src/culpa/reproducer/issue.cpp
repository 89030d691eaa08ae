#include "culpa/reproducer/issue.h"

#include <algorithm>

#include <fmt/format.h>

#include "culpa/finding/wording.h"
#include "culpa/support/machine.h"

namespace culpa {
namespace {

/// A code block, with a fence longer than any inside it.
std::string fenced(std::string_view text, std::string_view language = "text") {
  std::string fence = "```";
  while (contains(text, fence))
    fence += '`';
  return fmt::format("{0}{1}\n{2}\n{0}\n", fence, language, trim(text));
}

std::string printable_lines(std::string_view text) {
  Strings lines = split(text, '\n');
  std::ranges::transform(lines, lines.begin(), printable);
  return join(lines, "\n");
}

/// One side of each of the worst elements, or of the types if those differ.
std::string values_of(const Mismatch& mismatch, bool is_actual) {
  Strings lines = {fmt::format("{}: {}", mismatch.value,
                               is_actual ? mismatch.actual_type : mismatch.expected_type)};
  for (const auto& [index, expected, actual] : mismatch.worst)
    lines.push_back(
        fmt::format("[{}] = {}", fmt::join(index, ", "), is_actual ? actual : expected));
  std::ranges::transform(lines, lines.begin(), printable);
  return fenced(join(lines, "\n"));
}

/// Text that Markdown and HTML leave alone.
std::string plain_markdown(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (contains("\\`*_[]<>#|~&!$@", {&c, 1}))
      escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string expected_result(const Finding& finding, const BackendRecord& reference) {
  const bool has_witness = !finding.witness.empty() && finding.blame == Blame::Target;
  const std::string sentence =
      fmt::format("What {} does{}.", label(reference),
                  has_witness ? fmt::format(", with which {} agrees", finding.witness) : "");
  return fmt::format("{}\n{}", plain_markdown(sentence),
                     finding.mismatch ? '\n' + values_of(*finding.mismatch, false) : "");
}

std::string actual_result(const Finding& finding) {
  std::string text = "It passed when it was saved.\n";
  if (finding.mismatch)
    text = fmt::format("{}\nIn short: {}.\n", values_of(*finding.mismatch, true),
                       plain_markdown(summary(*finding.mismatch)));
  else if (!finding.message.empty())
    text = fenced(printable_lines(finding.message));
  for (const std::string& observation : remarks(finding))
    text += fmt::format("\n{}\n", plain_markdown(observation));
  return text;
}

std::string environment(const IssueParts& parts) {
  Strings facts = parts.versions;
  facts.push_back("System: " + describe_system());
  facts.push_back("CPU: " + describe_cpu());
  std::string text;
  for (const std::string& fact : facts)
    text += fmt::format("- {}\n", plain_markdown(fact));
  return text;
}

} // namespace

std::string title_of(const Finding& finding, const BackendRecord& target) {
  return fmt::format("{} {} {}", label(target), predicate(finding), subject(finding));
}

std::string issue_text(const Finding& finding, const IssueParts& parts) {
  Strings nodes;
  for (const NodeRecord& node : finding.nodes)
    nodes.push_back(printable(fmt::format("{} = {}", node.name, summary(node))));
  return fmt::format("# {}\n\n{}## To reproduce\n\n{}\n\n{}\n## Expected\n\n{}\n## Actual\n\n{}\n"
                     "## Environment\n\n{}",
                     plain_markdown(title_of(finding, parts.target)),
                     nodes.empty() ? "" : fenced(join(nodes, "\n")) + '\n', parts.steps,
                     fenced(parts.script, "python"), expected_result(finding, parts.reference),
                     actual_result(finding), environment(parts));
}

} // namespace culpa
