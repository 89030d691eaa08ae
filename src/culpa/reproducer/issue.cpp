#include "culpa/reproducer/issue.h"

#include <algorithm>

#include <fmt/core.h>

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

std::string actual_result(const Finding& finding) {
  if (!finding.mismatch && finding.message.empty())
    return "It passed when it was saved.\n";
  if (!finding.mismatch)
    return fenced(printable_lines(finding.message));
  Strings lines = {
      printable(fmt::format("{}: {}", finding.mismatch->value, summary(*finding.mismatch)))};
  for (const ElementRecord& element : finding.mismatch->worst)
    lines.push_back(summary(element));
  return fenced(join(lines, "\n"));
}

} // namespace

std::string plain_markdown(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (contains("\\`*_[]<>#|~&!$@", {&c, 1}))
      escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string issue_text(const Finding& finding, const IssueParts& parts) {
  const auto plain = plain_markdown;
  Strings nodes;
  for (const NodeRecord& node : finding.nodes)
    nodes.push_back(printable(fmt::format("{} = {}", node.name, summary(node))));
  std::string actual = actual_result(finding);
  for (const std::string& observation : remarks(finding))
    actual += fmt::format("\n{}\n", plain(observation));

  return fmt::format(
      "# {culprit} {predicate} {subject}\n\n{model}"
      "## Expected\n\n{expected}\n\n"
      "## Actual\n\n{actual}\n"
      "## Environment\n\n- {culprit}\n{environment}- System: {system}\n- CPU: {cpu}\n\n"
      "## To reproduce\n\n{steps}\n\n"
      "<details><summary>{name}</summary>\n\n{script}\n</details>\n",
      fmt::arg("culprit", plain(label(parts.target))), fmt::arg("predicate", predicate(finding)),
      fmt::arg("subject", plain(subject(finding))),
      fmt::arg("model", nodes.empty() ? "" : "## Model\n\n" + fenced(join(nodes, "\n")) + '\n'),
      fmt::arg("expected", parts.expected), fmt::arg("actual", actual),
      fmt::arg("environment",
               parts.environment.empty() ? "" : fmt::format("- {}\n", plain(parts.environment))),
      fmt::arg("system", plain(describe_system())), fmt::arg("cpu", plain(describe_cpu())),
      fmt::arg("steps", parts.steps), fmt::arg("name", plain(parts.script_name)),
      fmt::arg("script", fenced(parts.script, "python")));
}

} // namespace culpa
