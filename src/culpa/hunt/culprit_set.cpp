#include "culpa/hunt/culprit_set.h"

#include <algorithm>
#include <fmt/core.h>
#include <ranges>

#include "culpa/finding/wording.h"
#include "culpa/hunt/dilution.h"
#include "culpa/hunt/isolate.h"
#include "culpa/hunt/per_node.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/reproducers.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/parallel.h"

namespace culpa {
namespace {

/// Whether both hold one node that cannot run alone, and have the same fault, which names that
/// node.
bool share_their_cause(const Case& a, const Case& b) {
  if (a.prober.model != b.prober.model || !a.outcome.fault || !b.outcome.fault)
    return false;
  const Graph& graph = a.prober.graph();
  const Signatures signatures(graph);
  const std::vector<NodeSet> named = nodes_named_by(b.outcome.fault->message, graph, b.cut.nodes);
  return !named.empty() && without(named.front(), a.cut.nodes).empty() &&
         signatures.of(a.outcome) == signatures.of(b.outcome);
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
  const auto known = std::ranges::find_if(
      cases_, [&](const Case& each) { return share_their_cause(each, culprit); });
  if (known != cases_.end()) {
    Strings names;
    for (const NodeRecord& node : culprit.finding.nodes)
      names.push_back(fmt::format("'{}'", node.name));
    known->finding.notes.push_back(
        fmt::format("The nodes {} fail in the same way.", list_in_words(names)));
    known->site.nodes = with(known->site.nodes, culprit.site.nodes);
    return;
  }
  number(culprit);
  if (seeks_passes_early_ && cases_.empty() && culprit.prober.jobs_for(culprit.cut) > 1)
    early_passes_[culprit.group] = std::async(std::launch::async, guilty_passes, culprit);
  context_.progress.found(cases_.emplace_back(std::move(culprit)));
}

void CulpritSet::number(Case& culprit) {
  culprit.finding.group = numbers_.try_emplace(culprit.group, numbers_.size() + 1).first->second;
}

NodeSet CulpritSet::nodes_of(const std::string& group) const {
  NodeSet nodes;
  for (const Case& each : cases_)
    if (each.group == group)
      nodes = with(nodes, each.site.nodes);
  return nodes;
}

Case CulpritSet::whole_model_with(const Case& culprit, const HealedModel& model) const {
  Prober prober = model.prober;
  prober.retry = culprit.prober.retry;
  prober.earlier = culprit.prober.earlier;
  const Graph& graph = prober.graph();
  const Site& site = culprit.site;
  const NodeSet nodes =
      with(deterministic(graph, without(graph.all_nodes(), model.guilty)), nodes_of(culprit.group));
  const Cut cut = nodes.size() == graph.nodes().size() ? untouched(graph, site.values)
                                                       : prober.cut(site.with_nodes(nodes));
  return {prober, also_giving(cut, site.exposed)};
}

std::vector<Finding> CulpritSet::drop_harmless(HealedModel& model) {
  std::vector<Finding> harmless;
  for (const auto& entry : std::map(numbers_)) {
    const std::string& group = entry.first;
    const Case& first = *std::ranges::find(cases_, group, &Case::group);
    // The signature of a fault is evidence enough, and so is the healing of a lone group.
    if (numbers_.size() == 1 || !first.site.values || first.outcome.fault ||
        !first.site.exposed.empty() || first.finding.flaky)
      continue;
    context_.progress.begin("Running the model with one culprit at a time", 1);
    const Case whole = whole_model_with(first, model);
    if (!whole.prober.probe(whole.cut).is_clearly_right)
      continue;
    const auto is_member = [&](const Case& each) { return each.group == group; };
    if (is_diluted(whole.prober, whole.cut, first.site.gross)) {
      std::ranges::for_each(cases_ | std::views::filter(is_member), mark_as_diluted);
      continue;
    }
    model.guilty = without(model.guilty, nodes_of(group));
    for (const Case& member : cases_ | std::views::filter(is_member))
      harmless.emplace_back(finding_of(member.prober.graph(), member.cut, member.outcome))
          .notes.emplace_back("It fails alone, though the whole model does not fail so.");
    std::erase_if(cases_, is_member);
    numbers_.clear();
    std::ranges::for_each(cases_, std::bind_front(&CulpritSet::number, this));
  }
  return harmless;
}

void CulpritSet::doubt(const std::string& reason) {
  for (Case& culprit : cases_)
    if (culprit.site.values && !culprit.outcome.fault) {
      culprit.finding.blame = Blame::Unclear;
      culprit.finding.witness.clear();
      culprit.finding.notes.push_back(reason);
    }
}

void CulpritSet::name_passes(const std::optional<HealedModel>& model, Trials& trials) {
  const auto passes_of = [&](const Case& culprit) {
    const auto early = early_passes_.extract(culprit.group);
    const Strings passes = early ? early.mapped().get() : guilty_passes(culprit);
    return model && culprit.site.values
               ? passes_that_cure(whole_model_with(culprit, *model), passes, trials)
               : passes;
  };
  std::map<size_t, Strings> known;
  for (Case& culprit : cases_) {
    Finding& finding = culprit.finding;
    if (!known.contains(finding.group)) {
      context_.progress.begin("Looking for the faulty pass");
      known[finding.group] = passes_of(culprit);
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
  context_.progress.begin("Shrinking the reproducers, and running them");
  parallel_for(
      cases_.size(), cases_.front().prober.jobs_for(context_.batch_bytes()), [&](size_t index) {
        const bool is_first =
            &*std::ranges::find(cases_, cases_[index].group, &Case::group) == &cases_[index];
        const std::string name = fmt::format("culprit-{}", options.first_culprit + index);
        write_reproducer(cases_[index], name,
                         shrinking == Shrinking::On && (is_first || options.anonymize));
      });
}

} // namespace culpa
