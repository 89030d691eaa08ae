#include "culpa/report/advice.h"

#include <fmt/core.h>

#include "culpa/finding/wording.h"

namespace culpa {
namespace {

std::string whom_to_tell(const Report& report, const Finding& culprit) {
  const std::string issue = culprit.reproducer + "/issue.md";
  if (culprit.blame == Blame::Unclear)
    return fmt::format("Settle which side is right, then tell its maintainers: {} is a bug report, "
                       "ready to paste.",
                       issue);
  const BackendRecord& guilty =
      culprit.blame == Blame::Reference ? report.reference : report.target;
  return fmt::format("Tell the maintainers of {}{}: {} is a bug report, ready to paste.",
                     culprit.blame == Blame::Exporter ? "the exporter to " : "", label(guilty),
                     issue);
}

std::string without_issue(const Report& report, const Finding& culprit) {
  if (report.alignment)
    return fmt::format("Compare {} with its counterpart in {}, fix it, and run this again.",
                       subject(culprit), report.alignment->reference_model);
  if (report.diff || report.conversion)
    return fmt::format("Look at how {} is computed, since it is the first to go wrong.",
                       subject(culprit));
  if (report.watch)
    return fmt::format("Fix {}, and run this again.", subject(culprit));
  if (!culprit.command.empty()) // It is the replay of a folder.
    return fmt::format("Send {} to the maintainers of {}.", report.model, label(report.target));
  if (report.script || report.searched)
    return "Run this again with `--out DIR`, to get a reproducer and a bug report.";
  return "Run `culpa hunt` on the model with `--out DIR`, to get a reproducer and a bug report.";
}

void advise_on_culprit(std::vector<Advice>& steps, const Report& report, const Finding& culprit) {
  if (culprit.reproduces == false) {
    steps.push_back({fmt::format("Do not send {} as it is, since its script does not show the bug. "
                                 "Look for what else of your program {} needs in order to fail.",
                                 culprit.reproducer, subject(culprit))});
    return;
  }
  if (culprit.command.empty()) {
    steps.push_back({without_issue(report, culprit)});
    return;
  }
  steps.push_back({"See the bug by itself. This exits with 1 until it is fixed.", culprit.command});
  // The kernel of a golden test or of `checked` is the user's own, so there is no one to tell.
  const bool is_users_own = culprit.point || (report.watch && report.target.version.empty());
  const bool has_issue = !culprit.reproducer.empty() && !is_users_own;
  steps.push_back({has_issue ? whom_to_tell(report, culprit) : without_issue(report, culprit)});
}

std::string without_culprits(const Report& report) {
  if (report.diff)
    return "Start at the first tensor that fails or is missing.";
  if (report.conversion)
    return "Keep the nodes that add the most error in float32.";
  if (report.searched || report.watch)
    return "No small part fails alone, so look at where the error grows, and at the notes.";
  return "Run `culpa hunt` with the same arguments, to find the faulty nodes and get a reproducer.";
}

std::string after_pass(const Report& report) {
  Strings caveats;
  if (!report.known.empty())
    caveats.push_back(counted(report.known.size(), "known culprit"));
  if (!report.suspects.empty())
    caveats.push_back(counted(report.suspects.size(), "suspect"));
  if (!report.unchecked.empty())
    caveats.push_back(counted(report.unchecked.size(), "unchecked part"));
  return caveats.empty() ? "Nothing needs fixing."
                         : fmt::format("Look over the {}.", list_in_words(caveats));
}

} // namespace

std::vector<Advice> next_steps(const Report& report) {
  std::vector<Advice> steps;
  if (const std::optional<Workaround>& workaround = report.workaround)
    steps.push_back(
        {fmt::format("Use this workaround, which was tried on the {}. {}{}",
                     report.script ? "script" : "whole model", workaround->summary,
                     workaround->model.empty()
                         ? ""
                         : fmt::format(" It is {} in the output folder.", workaround->model)),
         workaround->code});
  if (!report.culprits.empty())
    advise_on_culprit(steps, report, report.culprits.front());
  if (!report.stopped.empty())
    steps.push_back({fmt::format("Run it again to the end. It stopped since {}.", report.stopped)});
  if (!steps.empty())
    return steps;
  if (report.verdict == Verdict::Inconclusive)
    return {{"Do not take this as a pass. Remove the reasons why parts went unchecked, and run it "
             "again."}};
  return {{report.verdict == Verdict::Fail ? without_culprits(report) : after_pass(report)}};
}

} // namespace culpa
