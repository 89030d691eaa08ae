#include "culpa/hunt/culprit_set.h"

#include <algorithm>
#include <fmt/core.h>
#include <ranges>

#include "culpa/finding/wording.h"
#include "culpa/hunt/dilution.h"
#include "culpa/hunt/isolate.h"
#include "culpa/hunt/per_node.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/shrink.h"
#include "culpa/hunt/workaround.h"
#include "culpa/reproducer/records.h"
#include "culpa/reproducer/reproducer.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/parallel.h"

namespace culpa {
namespace {

std::vector<std::optional<ErrorBound>> bounds_of(const Case& example) {
  const Prober& prober = example.prober;
  try {
    return error_bounds(*prober.model, *prober.reference, prober.policy, example.cut);
  } catch (const Cancelled&) {
    // No back end runs any more, but those that showed the bug are at hand.
    std::vector<std::optional<ErrorBound>> known(example.cut.outputs.size());
    for (size_t k = 0; k < example.outcome.evidence.size(); ++k)
      if (example.outcome.evidence[k].judgement.grade == Grade::Fail)
        known[k] = example.outcome.evidence[k].bound;
    return known;
  }
}

Reproducer reproducer_of(const Case& example, const Program& program) {
  const Prober& prober = example.prober;
  const Cut& cut = example.cut;
  Reproducer reproducer{.format = prober.model->format(),
                        .program = program.file.filename().string(),
                        .target = prober.backend->info(),
                        .reference = record(prober.reference->backend()->info()),
                        .precision = prober.policy.coarsest_format(),
                        .calls = prober.retry.calls,
                        .attempts = prober.retry.attempts,
                        .budget = prober.runner().budget(prober.workload(cut.nodes.size()))};
  if (example.finding.kind != Kind::Memory)
    reproducer.budget.memory_bytes = prober.context->options.max_memory;
  for (const Tensor& tensor : cut.feeds())
    reproducer.inputs.push_back({program.inputs[reproducer.inputs.size()], tensor});
  if (prober.earlier)
    for (const Tensor& tensor : cut.feeds_from(*prober.earlier))
      reproducer.earlier_inputs.push_back(
          {program.inputs[reproducer.earlier_inputs.size()], tensor});
  for (const std::optional<ErrorBound>& bound : bounds_of(example)) {
    const size_t k = reproducer.outputs.size();
    reproducer.outputs.push_back({program.outputs[k], cut.values->at(cut.outputs[k]), bound});
  }
  return reproducer;
}

Finding as_saved(const Case& example, const Finding& finding, const Program& program) {
  Finding saved = finding_of(example.prober.graph(), example.cut, example.outcome);
  saved.kind = finding.kind;
  saved.blame = finding.blame;
  saved.call += example.prober.earlier ? 1 : 0;
  saved.flaky = finding.flaky;
  saved.passes = finding.passes;
  saved.witness = finding.witness;
  saved.anonymous = finding.anonymous;
  if (!example.prober.anonymous) {
    saved.within = finding.within;
    return saved;
  }
  for (size_t k = 0; k < saved.nodes.size(); ++k) {
    NodeRecord& node = saved.nodes[k];
    node = {fmt::format("{}#{}", node.op, k),
            node.op,
            node.attributes,
            "",
            k,
            node.inputs,
            node.outputs};
  }
  if (saved.mismatch)
    saved.mismatch->value =
        program.outputs[example.outcome.worst() - example.outcome.evidence.data()];
  return saved;
}

/// `finding` is the culprit as the report has it. The files describe the cut in `example`, which
/// may be smaller. If the example's prober is anonymous, so are they.
void write_reproducer(const Case& example, const Finding& finding, const fs::path& folder) {
  fs::create_directories(folder);
  const Prober& prober = example.prober;
  const Program program = prober.model->save(example.cut, folder, prober.anonymous);
  save(reproducer_of(example, program), as_saved(example, finding, program), folder);
}

std::string describe_edge(const Cut& cut) {
  Strings types;
  for (const Tensor& tensor : cut.feeds())
    types.push_back(describe(tensor));
  return types.empty() ? "constants" : list_in_words(types);
}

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

void CulpritSet::name_passes(const std::optional<HealedModel>& model) {
  const auto passes_of = [&](const Case& culprit) {
    const Strings passes =
        culprit.finding.kind == Kind::Precision ? Strings() : guilty_passes(culprit);
    return model && culprit.site.values
               ? passes_that_cure(whole_model_with(culprit, *model), passes)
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
    // Shrinking changes one call, and would leave it at odds with the earlier one. A flaky bug
    // may depend on what a worker's memory held, so that a shrunk case fails in no other process.
    if (shrinks && !example.prober.earlier && !finding.flaky && !shrink(example))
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
