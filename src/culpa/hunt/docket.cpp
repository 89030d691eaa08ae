#include "culpa/hunt/docket.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "culpa/finding/wording.h"
#include "culpa/hunt/blame.h"
#include "culpa/hunt/cure.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/reproducer.h"
#include "culpa/hunt/shrink.h"
#include "culpa/hunt/signature.h"
#include "culpa/support/parallel.h"

namespace culpa {
namespace {

/// The culprit under pseudonyms, if it still fails so.
std::optional<Case> renamed(Case culprit) {
  culprit.prober.anonymous = true;
  const Outcome outcome = culprit.prober.probe(culprit.cut);
  const Signatures signatures(culprit.prober.graph());
  if (signatures.of(outcome) != signatures.of(culprit.outcome))
    return std::nullopt;
  culprit.outcome = outcome;
  return culprit;
}

/// Whether a node has more inside it than its description shows, as a tree ensemble has.
bool holds_data(const Node& node) {
  return node.has_body || contains(node.attributes, "...") ||
         (contains(node.attributes, "<tensor>") && node.op != "ConstantOfShape");
}

/// Gives the most anonymous case that shows the bug, and notes in `finding` what it keeps.
Case anonymized(Shrinker& shrinker, Finding& finding) {
  const std::vector<ValueId> kept = shrinker.anonymize();
  const Case& best = shrinker.result();
  const Graph& graph = best.prober.graph();
  Strings leaks, scalars;
  for (const ValueId id : kept) {
    const bool is_scalar = best.cut.values->at(id).size() == 1 && graph.value(id).is_constant;
    (is_scalar ? scalars : leaks)
        .push_back(fmt::format("the values of '{}'", graph.value(id).name));
  }
  for (const ValueId id : best.cut.constants)
    if (!best.cut.values->find(id))
      leaks.push_back(fmt::format("the constant '{}'", graph.value(id).name));
  for (const NodeId id : best.cut.nodes)
    if (holds_data(graph.node(id)))
      leaks.push_back(fmt::format("what '{}' holds inside it", graph.node(id).name));
  const std::optional<Case> nameless = renamed(best);
  if (!nameless)
    leaks.emplace_back("the names");

  finding.anonymous = leaks.empty();
  if (!leaks.empty())
    finding.notes.push_back(fmt::format("The reproducer is NOT anonymous: it keeps {}, which could "
                                        "not be replaced without losing the bug.",
                                        list_in_words(leaks)));
  else
    finding.notes.push_back(
        fmt::format("The reproducer is anonymous, and still fails. It keeps the ops, their "
                    "attributes and shapes{}{}.",
                    scalars.empty() ? "" : ", and these single numbers: ", list_in_words(scalars)));
  return nameless.value_or(best);
}

std::string describe_edge(const Cut& cut) {
  Strings types;
  for (const Tensor& tensor : cut.feeds())
    types.push_back(describe(tensor));
  return types.empty() ? "constants" : list_in_words(types);
}

} // namespace

Case Docket::rule_on(Case culprit) {
  const auto [entry, is_new] = families_.try_emplace(culprit.family);
  Family& family = entry->second;
  if (is_new) {
    context_.progress.begin("Asking who is right");
    try {
      const Ruling ruling = assign_blame(culprit);
      family = {0, ruling.blame, ruling.witness, ruling.note};
    } catch (const Cancelled&) {
      family.note = "The hunt stopped before another back end was asked who is right.";
    }
  }
  if (family.blame == Blame::Reference)
    if (std::optional<Case> turned = turn_on_reference(culprit, family.witness)) {
      turned->finding.within = culprit.finding.within;
      turned->finding.notes.emplace_back(
          "The target is right here. The mismatch and the reproducer are the reference's.");
      turned->family = culprit.family;
      culprit = std::move(*turned);
    }
  culprit.finding.blame = family.blame;
  if (family.witness)
    culprit.finding.witness = label(record(family.witness->info()));
  if (!family.note.empty())
    culprit.finding.notes.push_back(family.note);
  return culprit;
}

void Docket::add(Case culprit) {
  size_t& number = families_[culprit.family].number;
  if (number == 0)
    number = 1 + std::ranges::count_if(families_,
                                       [](const auto& each) { return each.second.number > 0; });
  culprit.finding.group = number;
  context_.progress.found(cases_.emplace_back(std::move(culprit)));
}

void Docket::name_passes() {
  std::map<size_t, Strings> known;
  for (Case& culprit : cases_) {
    Finding& finding = culprit.finding;
    if (!known.contains(finding.group)) {
      context_.progress.begin("Looking for the guilty pass");
      known[finding.group] = finding.kind == Kind::Precision ? Strings() : guilty_passes(culprit);
    }
    finding.passes = known[finding.group];
    // A bug that goes with one of the target's own optimisations is the target's.
    if (finding.blame == Blame::Unclear && !finding.passes.empty()) {
      finding.blame = Blame::Target;
      std::erase(finding.notes, families_[culprit.family].note);
    }
  }
}

void Docket::write_reproducers() {
  if (context_.options.staging.empty() || cases_.empty())
    return;
  context_.progress.begin("Shrinking the reproducers");
  parallel_for(cases_.size(), context_.options.jobs, [&](size_t index) {
    const auto first = std::ranges::find(cases_, cases_[index].family, &Case::family);
    write_reproducer_of(index, &*first == &cases_[index]);
  });
}

void Docket::write_reproducer_of(size_t index, bool is_first_of_family) {
  const HuntOptions& options = context_.options;
  const Case& real = cases_[index];
  Finding& finding = cases_[index].finding;
  Shrinker shrinker(real);
  std::optional<Case> nameless;
  try {
    if (context_.search && (is_first_of_family || options.anonymize))
      shrinker.shrink();
    if (options.anonymize)
      nameless = anonymized(shrinker, finding);
  } catch (const Cancelled&) {
    if (options.anonymize) {
      finding.notes.emplace_back("No reproducer was written, since the hunt stopped before it "
                                 "could be made anonymous.");
      return;
    }
  }

  const std::string name = fmt::format("culprit-{}", options.first_culprit + index);
  write_reproducer(nameless.value_or(shrinker.result()), finding, options.staging / name);
  if (shrinker.has_changed() && !options.anonymize) {
    write_reproducer(real, finding, options.staging / name / "original");
    finding.notes.push_back(
        fmt::format("The reproducer is shrunk to {}; original/ within it has the "
                    "model's own values.",
                    describe_edge(shrinker.result().cut)));
  }
  const std::string python = real.prober.backend->info().spec.option("python");
  const fs::path script = options.out / name / "repro.py";
  finding.reproducer = name;
  finding.command =
      fmt::format("{} {}", python.empty() ? "python" : shell_word(python),
                  shell_word((script.string().starts_with('-') ? "." / script : script).string()));
}

} // namespace culpa
