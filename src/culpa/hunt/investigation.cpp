#include "culpa/hunt/investigation.h"

#include <fmt/core.h>

#include "culpa/finding/verdict.h"
#include "culpa/finding/wording.h"
#include "culpa/hunt/records.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"

namespace culpa {

Investigation::Investigation(std::shared_ptr<const Model> model, HuntContext& context,
                             Method method)
    : culprits(context), report{.node_count = model->graph().nodes().size(),
                                .target = record({context.options.target}),
                                .notes = model->notes()},
      model_(std::move(model)), context_(context), method_(std::move(method)) {}

void Investigation::examine(const std::vector<Sample>& samples) {
  context_.progress.begin("Running the reference");
  // It is opened first, so that the two frameworks load at the same time.
  const std::shared_ptr<Backend> target =
      context_.backends.open(context_.options.target, model_->format());
  ReferenceRun run = run_reference(context_, *model_, samples);
  report.target = record(target->info());
  report.reference = record(run.reference->backend()->info());
  append(report.notes, run.notes);
  if (const std::optional<std::string> note = trace_non_finite(model_->graph(), *run.first))
    report.notes.push_back(*note);
  samples_ = std::move(run.samples);
  first_values_ = run.first;

  const Prober prober(context_, model_, target, run.reference);
  search_.emplace(prober, attempts_for_a_pass(prober),
                  method_.refine([this](Case culprit, size_t compiles) {
                    add_culprit(culprits.with_blame(std::move(culprit)), compiles);
                  }));
  for (sample_ = 0; sample_ < samples_.size(); ++sample_) {
    SharedValues values;
    try {
      values = sample_ == 0 ? run.first : run.reference->capture(*model_, samples_[sample_]);
    } catch (const Fault& fault) {
      throw Error("the reference cannot run sample {}: {}", sample_ + 1, fault.message);
    }
    examine_sample(values);
  }
  try_hard_samples(std::move(run.hard_samples));
  search_->end_samples();
  if (search_->result().earlier && culprits.cases().empty())
    report.notes.emplace_back(
        "The model fails only if the compiled program was called on other inputs before.");
  has_examined_all_ = true;
}

void Investigation::examine_sample(const SharedValues& values) {
  const size_t culprits_before = culprits.cases().size();
  std::invoke(method_.examine, *search_, values);
  if (culprits.cases().size() > culprits_before ||
      (search_->result().unexplained && failing_.empty()))
    failing_.push_back(values);
}

bool Investigation::has_failed() const {
  return !culprits.cases().empty() || search_->result().unexplained;
}

void Investigation::try_hard_samples(std::vector<HardSample> hard_samples) {
  search_->begin_extra_samples();
  for (HardSample& hard : hard_samples) {
    if (has_failed() || context_.options.depth == Depth::Compile)
      break;
    SharedValues values;
    try {
      values = search_->prober().reference->capture(*model_, hard.sample);
    } catch (const Fault&) {
      continue;
    }
    if (trace_non_finite(model_->graph(), *values))
      continue;
    sample_ = samples_.size();
    samples_.push_back(std::move(hard.sample));
    traits_.push_back(std::move(hard.trait));
    examine_sample(values);
  }
  if (!traits_.empty() && has_failed() && culprits.cases().empty())
    report.notes.push_back(fmt::format("It fails on made-up inputs with {}.", traits_.back()));
  else if (!traits_.empty())
    report.notes.push_back(
        fmt::format("Harder inputs were tried too, with {}.", list_in_words(traits_)));
}

void Investigation::add_culprit(Case culprit, size_t compiles) {
  report.compiles = compiles;
  const size_t ordinary = samples_.size() - traits_.size();
  if (sample_ >= ordinary)
    culprit.finding.notes.push_back(
        fmt::format("It showed on made-up inputs with {}.", traits_[sample_ - ordinary]));
  else if (ordinary > 1)
    culprit.finding.notes.push_back(
        fmt::format("It showed with sample {} of {}.", sample_ + 1, ordinary));
  culprits.add(std::move(culprit));
}

void Investigation::check_shared_kernels() {
  const Prober& prober = search_->prober();
  if (report.target.name != report.reference.name || is_definitive(prober) ||
      prober.backend->info().is_external || has_failed())
    return;
  context_.progress.begin("Checking the kernels that both sides share");
  Oracles oracles(prober, Oracles::Order::FastestFirst);
  while (const std::optional<Prober> oracle = oracles.next())
    if (ask_for_second_opinion(*oracle, oracles))
      return;
  report.unchecked.push_back(
      {"", "the kernels that the target shares with the reference went unchecked, since no "
           "independent back end that is installed could run the model"});
}

/// If the oracle disagrees, the search is made again with it as the reference. False if it cannot
/// run the model.
bool Investigation::ask_for_second_opinion(const Prober& oracle, Oracles& others) {
  const Outcome opinion = oracle.probe(search_->result().first->cut);
  if (opinion.fault)
    return false;
  const std::string name = label(record(oracle.backend->info()));
  if (!opinion.is_clearly_right || samples_.size() > 1) {
    const auto second = std::make_shared<Evaluator>(Runner(oracle.backend, Runner::Role::Reference),
                                                    context_.options.max_memory);
    Search search(Prober(context_, model_, search_->prober().backend, second), /*attempts=*/1,
                  method_.refine([&](Case culprit, size_t) {
                    weigh_dissent(culprits.with_blame(std::move(culprit)), name);
                  }));
    try {
      for (sample_ = 0; sample_ < samples_.size(); ++sample_)
        std::invoke(method_.examine, search, second->capture(*model_, samples_[sample_]));
    } catch (const Fault&) {
      return false;
    }
    const bool is_unexplained =
        search.result().unexplained && search.result().rest != SearchResult::Rest::NotRun;
    if (is_unexplained && is_upheld_by(others)) {
      report.notes.push_back(fmt::format("{} is itself wrong on the whole model.", name));
    } else if (is_unexplained) {
      is_disputed_ = true;
      report.unchecked.push_back({"", fmt::format("{} gives other results than both sides, for "
                                                  "no cause that could be found",
                                                  name)});
    }
  }
  report.notes.push_back(fmt::format("{} checked the kernels that both sides share.", name));
  return true;
}

/// Whether the next oracle that can run the model agrees with both sides.
bool Investigation::is_upheld_by(Oracles& others) const {
  if (samples_.size() > 1)
    return false;
  while (const std::optional<Prober> oracle = others.next())
    if (const Outcome opinion = oracle->probe(search_->result().first->cut); !opinion.fault)
      return opinion.is_clearly_right;
  return false;
}

/// `culprit` is a place where both sides differ from the oracle, which stood as the reference.
void Investigation::weigh_dissent(Case culprit, const std::string& oracle) {
  Finding& finding = culprit.finding;
  if (finding.blame == Blame::Reference || culprit.outcome.fault) {
    report.notes.push_back(fmt::format("{} is itself wrong on {}.", oracle, subject(finding)));
    return;
  }
  finding.notes.push_back(fmt::format(
      "The reference gives the same result as the target; the expected values are those of {}.",
      oracle));
  if (finding.blame == Blame::Target)
    return add_culprit(std::move(culprit), context_.locating_compiles);
  is_disputed_ = true;
  report.suspects.push_back(std::move(finding));
}

std::vector<Row> Investigation::follow_error() {
  context_.progress.begin("Following the error through the model", 1);
  const Graph& graph = model_->graph();
  const SearchResult& result = search_->result();
  const Prober prober = search_->prober().fresh();
  const Outcome exposed =
      prober.compares() ? prober.probe(fully_exposed(graph, result.first->cut.values)) : Outcome();
  if (const std::optional<std::string> note = first_new_non_finite(graph, exposed))
    report.notes.push_back(*note);
  return result.per_node ? tabulate(graph, *result.per_node, exposed) : std::vector<Row>();
}

void Investigation::conclude() {
  for (const Case& culprit : culprits.cases())
    report.culprits.push_back(culprit.finding);
  report.total_compiles = context_.compiles;
  report.cached_compiles = context_.cached_compiles;
  if (report.culprits.empty())
    report.compiles = context_.locating_compiles;
  if (!search_ || !search_->result().first)
    return;

  const Graph& graph = model_->graph();
  const SearchResult& result = search_->result();
  append(report.notes, search_->prober().backend->notes());
  append(report.unchecked, result.unchecked_outputs);
  if (result.per_node) {
    append(report.suspects, result.per_node->suspects(graph, result.guilty, result.unconfirmed));
    append(report.unchecked, result.per_node->unchecked(graph));
  }
  const Outcome& first = result.first->outcome;
  if (first.fails() && first.fault)
    report.failure = first.fault->message;
  report.mismatch = mismatch_of(graph, result.first->cut, first);
  report.sensitivity = first.sensitivity;
  report.healed = has_examined_all_ && !result.guilty.empty() && !result.unexplained &&
                  result.rest == SearchResult::Rest::Judged;

  // A default timeout is only a guess, so to overrun it with no culprit proves nothing.
  const bool may_be_slow =
      result.unexplained && result.unexplained->is_hang() && context_.options.timeout == 0;
  if (may_be_slow && report.culprits.empty())
    report.notes.emplace_back("The target may only be slow. Give it longer with --timeout.");
  const bool has_judged_most_nodes =
      result.per_node && 2 * result.per_node->judged() > graph.nodes().size();
  report.has_unexplained_failure = result.unexplained && !may_be_slow;
  report.has_enough_evidence =
      (result.unchecked_outputs.empty() || has_judged_most_nodes) && !may_be_slow && !is_disputed_;
  report.verdict = verdict_of(report);
}

} // namespace culpa
