#include "culpa/hunt/culprit_set.h"

#include <algorithm>
#include <fmt/core.h>

#include "culpa/finding/wording.h"
#include "culpa/hunt/reproducer.h"
#include "culpa/hunt/shrink.h"
#include "culpa/hunt/workaround.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/parallel.h"

namespace culpa {
namespace {

std::string describe_edge(const Cut& cut) {
  Strings types;
  for (const Tensor& tensor : cut.feeds())
    types.push_back(describe(tensor));
  return types.empty() ? "constants" : list_in_words(types);
}

std::string command_to_run(const fs::path& script, const Spec& target) {
  const std::string python = target.option("python");
  return fmt::format(
      "{} {}", python.empty() ? "python" : shell_word(python),
      shell_word((script.string().starts_with('-') ? "." / script : script).string()));
}

} // namespace

Case CulpritSet::with_blame(Case culprit) {
  const auto [entry, is_new] = decisions_.try_emplace(culprit.group);
  BlameDecision& decision = entry->second;
  if (is_new) {
    context_.progress.begin("Asking who is right");
    try {
      decision = assign_blame(culprit);
    } catch (const Cancelled&) {
      decision.note = "The hunt stopped before another back end was asked who is right.";
    }
  }
  if (decision.blame == Blame::Reference)
    if (std::optional<Case> turned = as_case_against_reference(culprit, decision.oracle)) {
      turned->finding.within = culprit.finding.within;
      turned->finding.notes.emplace_back(
          "The target is right here. The mismatch and the reproducer are the reference's.");
      turned->group = culprit.group;
      culprit = std::move(*turned);
    }
  culprit.finding.blame = decision.blame;
  if (decision.oracle)
    culprit.finding.witness = label(record(decision.oracle->info()));
  if (!decision.note.empty())
    culprit.finding.notes.push_back(decision.note);
  return culprit;
}

void CulpritSet::add(Case culprit) {
  culprit.finding.group = numbers_.try_emplace(culprit.group, numbers_.size() + 1).first->second;
  context_.progress.found(cases_.emplace_back(std::move(culprit)));
}

void CulpritSet::name_passes() {
  std::map<size_t, Strings> known;
  for (Case& culprit : cases_) {
    Finding& finding = culprit.finding;
    if (!known.contains(finding.group)) {
      context_.progress.begin("Looking for the faulty pass");
      known[finding.group] = finding.kind == Kind::Precision ? Strings() : guilty_passes(culprit);
    }
    finding.passes = known[finding.group];
    // A bug that goes away with one of the target's own optimisations is the target's.
    if (finding.blame == Blame::Unclear && !finding.passes.empty()) {
      finding.blame = Blame::Target;
      std::erase(finding.notes, decisions_[culprit.group].note);
    }
  }
}

void CulpritSet::write_reproducers(Shrinking shrinking) {
  const HuntOptions& options = context_.options;
  if (options.staging.empty() || cases_.empty())
    return;
  context_.progress.begin("Shrinking the reproducers");
  parallel_for(cases_.size(), options.jobs, [&](size_t index) {
    const bool is_first =
        &*std::ranges::find(cases_, cases_[index].group, &Case::group) == &cases_[index];
    write_reproducer_of(index, shrinking == Shrinking::On && (is_first || options.anonymize));
  });
}

void CulpritSet::write_reproducer_of(size_t index, bool shrinks) {
  const HuntOptions& options = context_.options;
  const Case& original = cases_[index];
  Finding& finding = cases_[index].finding;
  Case example = original;
  try {
    if (shrinks && !shrink(example))
      finding.notes.emplace_back(
          "Shrinking stopped at its limit of compiles, so a smaller reproducer may exist.");
    if (options.anonymize)
      anonymize(example, finding);
  } catch (const Cancelled&) {
    if (options.anonymize) {
      finding.notes.emplace_back("No reproducer was written, since the hunt stopped before it "
                                 "could be made anonymous.");
      return;
    }
  }

  const std::string name = fmt::format("culprit-{}", options.first_culprit + index);
  write_reproducer(example, finding, options.staging / name);
  if (example.cut.values != original.cut.values && !options.anonymize) {
    write_reproducer(original, finding, options.staging / name / "original");
    finding.notes.push_back(
        fmt::format("The reproducer is shrunk to {}; original/ within it has the "
                    "model's own values.",
                    describe_edge(example.cut)));
  }
  finding.reproducer = name;
  finding.command =
      command_to_run(options.out / name / "repro.py", original.prober.backend->info().spec);
}

} // namespace culpa
