#include "culpa/hunt/search.h"

#include <algorithm>
#include <array>

#include "culpa/hunt/blame.h"
#include "culpa/hunt/dilution.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/whole_model.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/append.h"

namespace culpa {
namespace {

// The strategies, cheapest first. The first that finds anything ends the round.
constexpr std::array kForFaults = {strategies::repeats, strategies::bisection};
constexpr std::array kForLackingOps = {strategies::repeats};
constexpr std::array kForWrongResults = {
    strategies::tf32,         strategies::lower_precision, strategies::quantised_inputs,
    strategies::single_nodes, strategies::windows,         strategies::bisection};
constexpr std::array kWithoutBatches = {strategies::bisection};
constexpr std::array kForRightResults = {strategies::diluted};
constexpr std::array kForChecking = {strategies::tf32, strategies::lower_precision,
                                     strategies::quantised_inputs, strategies::single_nodes};

/// So many single nodes that fail in a batch and pass alone show that batches mislead.
constexpr size_t kMostUnconfirmedNodes = 2;

} // namespace

void Search::locate(const SharedValues& values) {
  // If the user has capped the size of a subgraph, runs of that size stand in for the whole model.
  // They overlap by half, so that neighbours meet in one of them.
  const NodeSet all = prober_.graph().all_nodes();
  const size_t cap = prober_.context->options.largest_piece;
  const size_t length = cap > 0 ? std::min(cap, all.size()) : all.size();
  for (size_t start = 0, stop = 0; start == 0 || stop < all.size();
       start += std::max<size_t>(length / 2, 1)) {
    stop = std::min(start + length, all.size());
    locate_in({values, NodeSet(all.begin() + start, all.begin() + stop), result_.unexplained});
  }
  end_sample(values);
}

void Search::locate_in(Scope scope) {
  WholeRun whole = run_whole(scope);
  while (run_strategies(strategies_for(whole.outcome), whole, scope) != Change::None ||
         proves_flaky(whole, scope)) {
    // An op that the target lacks is lacking everywhere, which takes no run of the rest to show.
    if (scope.has_explanation && whole.outcome.fault && means_unsupported(*whole.outcome.fault)) {
      run_strategies(kForLackingOps, whole, scope);
      scope.has_explanation = true; // Whether or not there were more.
    }
    whole = run_whole(scope);
  }
  finish(whole.outcome);
}

void Search::check(const SharedValues& values) {
  Scope scope{values, prober_.graph().all_nodes(), result_.unexplained};
  WholeRun whole = run_whole(scope);
  // What fails needs no search for its verdict. What does not is searched as in a hunt.
  const auto strategies = [&] {
    if (!whole.outcome.fails())
      return strategies_for(whole.outcome);
    return batches_mislead_ || prober_.earlier ? Strategies() : Strategies(kForChecking);
  };
  while (run_strategies(strategies(), whole, scope) == Change::Policy)
    whole = run_whole(scope);
  finish(whole.outcome);
  end_sample(values);
}

void Search::end_sample(const SharedValues& values) {
  attempts_ = 1;
  if (result_.unexplained || !result_.guilty.empty() || !prober_.compares())
    sequence_.reset();
  else if (!sequence_)
    sequence_.emplace(values);
}

void Search::run_each_node(const SharedValues& values) {
  if (!result_.per_node)
    result_.per_node =
        run_nodes_alone(prober_, values, without(prober_.graph().all_nodes(), result_.guilty));
}

WholeRun Search::run_whole(Scope& scope) {
  prober_.context->progress.begin(result_.guilty.empty() ? "Running the whole model"
                                                         : "Running the model without its culprits",
                                  1);
  const NodeSet nodes = without(scope.nodes, result_.guilty);
  WholeRun whole =
      sequence_ && nodes.size() == prober_.graph().nodes().size()
          ? sequence_->run(prober_, scope.values, dynamic_axes_of(scope))
          : run_whole_model(prober_, scope.values, nodes, dynamic_axes_of(scope), attempts_);
  const Outcome& outcome = whole.outcome;
  if (!result_.first && outcome.is_clearly_right && if_right_at_once_)
    if_right_at_once_();
  if (!result_.first || (outcome.fails() && !result_.first->outcome.fails()))
    result_.first = whole;
  // A failure that was seen stands until culprits or a narrower format account for it. A later run
  // that merely passes does not overrule it.
  if (outcome.fails())
    result_.unexplained = outcome;
  else if (scope.has_explanation)
    result_.unexplained = scope.unexplained_before;
  scope.has_explanation = false;
  result_.best_so_far.reset();
  if (whole.earlier)
    result_.earlier = prober_.earlier = whole.earlier;
  if (outcome.fails())
    sequence_.reset();

  result_.rest = outcome.grade == Grade::Unchecked && outcome.evidence.empty()
                     ? SearchResult::Rest::Unjudged
                     : SearchResult::Rest::Judged;

  prober_.retry.raise_to(whole.retry);
  if (!outcome.is_clearly_right && !prober_.cache && !prober_.earlier)
    prober_.cache = open_probe_cache(prober_, *scope.values, outcome);
  if (outcome.has_wrong_results())
    start_first_oracle(prober_);
  if (outcome.fails() && outcome.fault && result_.guilty.empty())
    require_working_target(prober_, outcome);
  return whole;
}

Search::Strategies Search::strategies_for(const Outcome& outcome) const {
  // A stale program often spoils every node, and then one culprit shows it as well as all would.
  if (prober_.earlier)
    return outcome.fails() && !(last_culprit_ && last_culprit_->prober.earlier)
               ? Strategies(kWithoutBatches)
               : Strategies();
  if (scrutiny_ == Scrutiny::Light && !outcome.fails())
    return {};
  if (outcome.fails() && outcome.fault)
    return kForFaults;
  if (!prober_.compares() || result_.has_varying_culprit)
    return {};
  if (outcome.is_clearly_right)
    return scrutiny_ == Scrutiny::Close && !batches_mislead_ && !result_.unexplained
               ? Strategies(kForRightResults)
               : Strategies();
  return batches_mislead_ ? Strategies(kWithoutBatches) : Strategies(kForWrongResults);
}

Search::Change Search::run_strategies(Strategies strategies, const WholeRun& whole, Scope& scope) {
  const NodeSet nodes = without(scope.nodes, result_.guilty);
  const auto per_node = [&]() -> const PerNodeResults& {
    if (!scope.per_node)
      scope.per_node = run_nodes_alone(prober_, scope.values, nodes);
    if (!result_.per_node)
      result_.per_node = scope.per_node;
    return *scope.per_node;
  };
  const auto keep_best = [&](const Cut& cut, const Outcome& outcome) {
    result_.best_so_far = finding_of(prober_.graph(), cut, outcome);
  };

  for (const Strategy strategy : strategies) {
    if (sequence_)
      sequence_->unload();
    const size_t attempts_before = prober_.retry.attempts;
    const bool misled_before = batches_mislead_;
    Found found = strategy({prober_, whole.cut, whole.outcome, nodes,
                            last_culprit_ ? &*last_culprit_ : nullptr, per_node,
                            dynamic_axes_of(scope), keep_best});
    prober_.retry.raise_to(found.retry);
    result_.side_failures.merge(found.side_failures);
    if (found.lower_precision) {
      on_culprit_(std::move(found.lower_precision->example), prober_.context->locating_compiles);
      prober_.policy = found.lower_precision->policy;
      result_.per_node.reset();
    }
    const size_t culprits = confirm_all(found.candidates, whole.outcome, scope);
    scope.has_explanation = culprits > 0 || found.lower_precision;

    if (found.lower_precision || (attempts_before == 1 && prober_.retry.attempts > 1) ||
        batches_mislead_ != misled_before) {
      scope.forget_probes();
      return Change::Policy;
    }
    if (culprits > 0)
      return Change::Culprits;
    if (found.is_gradual)
      break;
  }
  return Change::None;
}

size_t Search::confirm_all(const std::vector<Found::Candidate>& candidates, const Outcome& whole,
                           Scope& scope) {
  const bool misled_before = batches_mislead_;
  size_t culprits = 0, unconfirmed_nodes = 0;
  for (const auto& [cut, compiles, notes, gross] : candidates) {
    if (without(cut.nodes, result_.guilty).empty() || !scope.tried.insert(cut.nodes).second)
      continue;
    std::optional<Case> culprit =
        batches_mislead_ == misled_before ? confirm_one(cut, whole) : std::nullopt;
    if (!culprit) {
      result_.unconfirmed.insert(cut.nodes);
      unconfirmed_nodes += cut.nodes.size() == 1;
      batches_mislead_ |= unconfirmed_nodes == kMostUnconfirmedNodes && whole.fails();
      continue;
    }
    append(culprit->finding.notes, notes);
    place(*culprit, whole, scope);
    last_culprit_ = *culprit;
    on_culprit_(std::move(*culprit), compiles);
    result_.guilty = with(result_.guilty, cut.nodes);
    result_.rest = SearchResult::Rest::NotRun;
    result_.has_varying_culprit |= batches_mislead_;
    ++culprits;
  }
  return culprits;
}

void Search::place(Case& culprit, const Outcome& whole, Scope& scope) const {
  culprit.site = {{culprit.cut.nodes, scope.values, dynamic_axes_of(scope)()},
                  gross_errors(prober_.graph(), culprit.outcome)};
  if (whole.is_clearly_right)
    mark_as_diluted(culprit);
}

std::optional<Case> Search::confirm_one(const Cut& cut, const Outcome& whole) {
  prober_.context->progress.begin("Confirming", 1);
  const bool is_repeat = !confirmed_ops_.insert(ops_of(prober_.graph(), cut)).second;
  std::optional<Case> culprit = batches_mislead_
                                    ? confirm_as_flaky(prober_, cut)
                                    : confirm(prober_, cut, is_repeat ? 1 : kConfirmations);
  if (!culprit || !Signatures(prober_.graph()).may_explain(culprit->outcome, whole))
    return std::nullopt;
  if (!culprit->rate.is_flaky())
    return culprit;
  // Narrowing that took a flaky failure for a steady one has left spare nodes, so it starts again.
  const bool may_have_spares = prober_.retry.attempts == 1 && cut.nodes.size() > 1;
  prober_.retry.raise_to({.attempts = culprit->prober.retry.attempts});
  return may_have_spares ? std::nullopt : culprit;
}

bool Search::proves_flaky(const WholeRun& whole, Scope& scope) {
  if (!whole.outcome.fails() || prober_.retry.attempts > 1 || whole.outcome.is_hang() ||
      strategies_for(whole.outcome).empty())
    return false;
  prober_.context->progress.begin("Checking that it fails every time");
  // The failure was seen, so it counts as flaky even if it does not show again.
  prober_.retry.raise_to(repeat_failure(prober_, whole.cut, kConfirmations).retry_policy());
  if (prober_.retry.attempts == 1)
    return false;
  scope.forget_probes();
  return true;
}

void Search::finish(const Outcome& whole) {
  const auto list_once = [&](const Unchecked& output) {
    if (scrutiny_ != Scrutiny::Light && std::ranges::count(result_.unchecked_outputs, output) == 0)
      result_.unchecked_outputs.push_back(output);
  };
  for (const Evidence& evidence : whole.evidence)
    if (evidence.judgement.grade == Grade::Unchecked)
      list_once({prober_.graph().value(evidence.value).name, evidence.reason});
  if (whole.grade == Grade::Unchecked && whole.evidence.empty())
    list_once({"", whole.reason});

  // A user's own tool can change unseen, so its probes serve only to resume a stopped hunt.
  if (prober_.cache && prober_.backend->info().is_external)
    prober_.cache->clear();
  prober_.cache = nullptr;
  prober_.earlier = nullptr;
}

FindAxes Search::dynamic_axes_of(Scope& scope) const {
  return [this, &scope] {
    if (!scope.dynamic_axes && prober_.graph().has_dynamic_inputs())
      scope.dynamic_axes = std::make_shared<const DynamicAxes>(
          find_dynamic_axes(*prober_.model, *prober_.reference, *scope.values));
    return scope.dynamic_axes;
  };
}

} // namespace culpa
