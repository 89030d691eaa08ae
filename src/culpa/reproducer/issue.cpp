#include "culpa/reproducer/issue.h"

#include <algorithm>

#include <fmt/core.h>

#include "culpa/finding/wording.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/machine.h"

namespace culpa {
namespace {

/// Text that Markdown and HTML leave alone.
std::string plain(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (contains("\\`*_[]<>#|~&!$@", {&c, 1}))
      escaped += '\\';
    escaped += c;
  }
  return escaped;
}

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

std::string issue_text(const Finding& finding, const BackendInfo& target,
                       const BackendRecord& reference, std::string_view model_file,
                       std::string_view script) {
  Strings nodes;
  for (const NodeRecord& node : finding.nodes)
    nodes.push_back(printable(fmt::format("{} = {}", node.name, summary(node))));
  std::string actual = actual_result(finding);
  for (const std::string& observation : remarks(finding))
    actual += fmt::format("\n{}\n", plain(observation));

  const std::string culprit = plain(label(record(target)));
  return fmt::format(
      "# {culprit} {predicate} {subject}\n\n"
      "## Model\n\n{nodes}\n"
      "## Expected\n\nThe values in `expected.npz`, which come from {reference}.{witness}\n\n"
      "## Actual\n\n{actual}\n"
      "## Environment\n\n- {culprit}\n{environment}- System: {system}\n- CPU: {cpu}\n\n"
      "## To reproduce\n\nPut the attached `{model}` and the files that came with it "
      "beside this script, and run it. It exits with 1 while the bug is there.\n\n"
      "<details><summary>repro.py</summary>\n\n{script}\n</details>\n",
      fmt::arg("culprit", culprit), fmt::arg("predicate", predicate(finding.kind)),
      fmt::arg("subject", plain(subject(finding))), fmt::arg("nodes", fenced(join(nodes, "\n"))),
      fmt::arg("reference", plain(label(reference))),
      fmt::arg("witness", finding.witness.empty() || finding.blame != Blame::Target
                              ? ""
                              : fmt::format(" {} agrees.", plain(finding.witness))),
      fmt::arg("actual", actual),
      fmt::arg("environment",
               target.environment.empty() ? "" : fmt::format("- {}\n", plain(target.environment))),
      fmt::arg("system", plain(describe_system())), fmt::arg("cpu", plain(describe_cpu())),
      fmt::arg("model", model_file), fmt::arg("script", fenced(script, "python")));
}

} // namespace culpa
