#include "culpa/hunt/second_opinion.h"

#include <algorithm>
#include <fmt/core.h>

#include "culpa/finding/wording.h"
#include "culpa/hunt/per_node.h"
#include "culpa/hunt/review.h"
#include "culpa/reproducer/records.h"

namespace culpa {
namespace {

std::string label_of(const Prober& oracle) { return label(record(oracle.backend->info())); }

/// Whether the back end gave every result, though they may not be right or tell much.
bool gave_results(const Outcome& outcome) {
  return outcome.passes() ||
         (!outcome.evidence.empty() && std::ranges::all_of(outcome.evidence, [](const auto& each) {
           return each.actual.has_value();
         }));
}

} // namespace

SecondOpinion::SecondOpinion(Prober prober, CulpritSet& culprits, Report& report, SearchWith search,
                             std::function<void(Case)> on_culprit)
    : prober_(std::move(prober)), culprits_(culprits), report_(report), search_(std::move(search)),
      on_culprit_(std::move(on_culprit)),
      is_one_library_(report.target.name == report.reference.name) {}

bool SecondOpinion::is_wanted() const {
  if (!prober_.compares() || is_definitive(prober_))
    return false;
  if (is_one_library_)
    return !prober_.backend->info().is_external;
  return !prober_.context->options.reference &&
         trust_in(prober_, *prober_.backend) > TrustLevel::Specification &&
         trust_in(prober_, *prober_.reference->backend()) > TrustLevel::Specification;
}

Oracles SecondOpinion::oracles() const {
  // Two libraries have checked each other already, so only a better kind of oracle adds to that.
  return Oracles(prober_, is_one_library_ ? TrustLevel::Optimising : TrustLevel::Specification);
}

std::optional<Cut> SecondOpinion::as_whole(const SharedValues& values, const NodeSet& nodes) const {
  const Graph& graph = prober_.graph();
  if (nodes.size() <= 1 || nodes != deterministic(graph, graph.all_nodes()))
    return std::nullopt;
  return nodes == graph.all_nodes() ? untouched(graph, values) : prober_.cut({nodes, values});
}

void SecondOpinion::begin(const SharedValues& values) {
  const Graph& graph = prober_.graph();
  const std::optional<Cut> whole = as_whole(values, deterministic(graph, graph.all_nodes()));
  if (is_wanted() && whole && prober_.jobs_for(*whole) > 1)
    begun_ = std::async(std::launch::async, [this, cut = *whole] {
      const std::optional<Prober> oracle = oracles().next();
      return oracle ? oracle->probe(cut) : Outcome::unchecked("no oracle is installed");
    });
}

NodeSet SecondOpinion::ask(const SharedValues& values) {
  prober_.context->progress.begin("Asking for a second opinion");
  const Graph& graph = prober_.graph();
  NodeSet open = without(deterministic(graph, graph.all_nodes()), guilty_);
  Oracles untried = oracles();
  for (std::optional<Prober> oracle; !open.empty() && (oracle = untried.next());)
    open = ask(*oracle, values, open);
  return is_one_library_ ? open : NodeSet();
}

void SecondOpinion::list_as_unchecked(const NodeSet& nodes) {
  for (const NodeId node : nodes)
    leave_unchecked({prober_.graph().node(node).name,
                     "the target shares its kernel with the reference, and no independent back end "
                     "that is installed can run it"});
  // Whoever names the reference asks for that comparison alone.
  suffices_ &= nodes.empty() || prober_.context->options.reference;
}

NodeSet SecondOpinion::ask(const Prober& oracle, const SharedValues& values, const NodeSet& nodes) {
  const auto give_credit = [&] {
    if (is_one_library_)
      note(fmt::format("{} checked the kernels that both sides share.", label_of(oracle)));
  };
  std::optional<Cut> failed_whole;
  if (const std::optional<Cut> whole = as_whole(values, nodes)) {
    const Outcome opinion = begun_.valid() ? begun_.get() : oracle.probe(*whole);
    if (opinion.is_clearly_right) {
      give_credit();
      return {};
    }
    if (opinion.has_wrong_results())
      failed_whole = whole;
  }

  const PerNodeResults alone = run_nodes_alone(oracle, values, nodes);
  const Prober turned = against(oracle);
  NodeSet not_run;
  for (size_t k = 0; k < nodes.size(); ++k) {
    const Outcome& opinion = alone.outcomes[k];
    if (opinion.has_wrong_results()) {
      failed_whole.reset();
      if (std::optional<Case> dissent = confirm(turned, alone.cuts[k], 1))
        weigh(std::move(*dissent), oracle);
    } else if (!gave_results(opinion)) {
      not_run.push_back(nodes[k]);
    }
  }
  if (failed_whole && is_one_library_)
    search_against(oracle, *failed_whole);
  if (not_run != nodes)
    give_credit();
  return not_run;
}

/// For a difference that no single node shows.
void SecondOpinion::search_against(const Prober& oracle, const Cut& whole) {
  const Prober turned = against(oracle);
  if (const std::optional<Cut> anew = turned.reference->recompute(*turned.model, whole)) {
    const SearchResult result = search_(
        turned, anew->values, [&](Case dissent, size_t) { weigh(std::move(dissent), oracle); });
    if (!result.unexplained || result.rest == SearchResult::Rest::NotRun)
      return;
  }
  if (is_upheld_by_another(oracle, whole))
    return note(fmt::format("{} is itself wrong on the whole model.", label_of(oracle)));
  suffices_ = false;
  leave_unchecked({"", fmt::format("{} gives other results than both sides, for no cause that "
                                   "could be found",
                                   label_of(oracle))});
}

/// Whether the first other oracle that can run the model agrees with both sides.
bool SecondOpinion::is_upheld_by_another(const Prober& oracle, const Cut& whole) const {
  Oracles others(prober_);
  while (const std::optional<Prober> other = others.next())
    if (label_of(*other) != label_of(oracle))
      if (const Outcome opinion = other->probe(whole); !opinion.fault)
        return opinion.is_clearly_right;
  return false;
}

/// A prober of the target, with the oracle as its reference.
Prober SecondOpinion::against(const Prober& oracle) const {
  Prober turned(*prober_.context, prober_.model, prober_.backend,
                std::make_shared<Evaluator>(Runner(oracle.backend, Runner::Role::Reference),
                                            prober_.context->options.max_memory));
  turned.policy = prober_.policy;
  return turned;
}

/// `dissent` is a place where both sides differ from the oracle, which stood as the reference.
void SecondOpinion::weigh(Case dissent, const Prober& oracle) {
  if (dissent.outcome.fault)
    return;
  if (const std::string open = left_open(dissent.prober, dissent.cut); !open.empty())
    return leave_unchecked({dissent.finding.nodes.back().name,
                            fmt::format("{} gives another result, but the specification leaves "
                                        "open {}",
                                        label_of(oracle), open)});
  dissent = culprits_.with_blame(std::move(dissent));
  Finding& finding = dissent.finding;
  if (finding.blame == Blame::Reference)
    return note(fmt::format("{} is itself wrong on {}.", label_of(oracle), subject(finding)));
  finding.notes.push_back(fmt::format(
      "The reference gives the same result as the target; the expected values are those of {}.",
      label_of(oracle)));
  if (dissent.prober.model == prober_.model)
    guilty_ = with(guilty_, dissent.cut.nodes);
  if (finding.blame == Blame::Target)
    return on_culprit_(std::move(dissent));
  suffices_ = false;
  report_.suspects.push_back(std::move(finding));
}

void SecondOpinion::note(std::string sentence) {
  if (std::ranges::count(report_.notes, sentence) == 0)
    report_.notes.push_back(std::move(sentence));
}

void SecondOpinion::leave_unchecked(Unchecked part) {
  if (std::ranges::find(report_.unchecked, part) == report_.unchecked.end())
    report_.unchecked.push_back(std::move(part));
}

} // namespace culpa
