#include "culpa/hunt/investigation.h"

#include <fmt/core.h>

#include "culpa/finding/verdict.h"
#include "culpa/finding/wording.h"
#include "culpa/hunt/hard_samples.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/reference_run.h"
#include "culpa/hunt/review.h"
#include "culpa/hunt/skipped_rounding.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// Whether a back end could not hand over an output, for which no check of nodes makes up.
bool has_lost_output(const Outcome& whole) {
  return std::ranges::any_of(whole.evidence, &Evidence::is_missing);
}

void name_devices(Report& report, const Prober& prober) {
  report.target.device = prober.backend->device();
  report.reference.device = prober.reference->backend()->device();
  for (const auto& [role, device] :
       {std::pair("target", report.target.device), std::pair("reference", report.reference.device)})
    if (!device.empty() && device != "cpu")
      report.notes.push_back(fmt::format("The {} ran on {}.", role, device));
}

} // namespace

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
  are_inputs_made_up_ = samples.empty();

  const Prober prober(context_, model_, target, run.reference);
  search_.emplace(prober, attempts_for_a_pass(prober),
                  method_.refine([this](Case culprit, size_t compiles) {
                    if (!excuse(culprit))
                      add_culprit(culprits.with_blame(std::move(culprit)), compiles);
                  }));
  // An oracle may be slow, and is not wanted if a later sample fails.
  if (samples.size() == 1)
    search_->if_right_at_once([this] { second_opinion().begin(first_values_); });
  for (sample_ = 0; sample_ < samples_.size(); ++sample_) {
    SharedValues values;
    try {
      values = sample_ == 0 ? run.first : capture_valid(*model_, *run.reference, samples_[sample_]);
    } catch (const Fault& fault) {
      throw Error("the reference cannot run sample {}: {}", sample_ + 1, fault.message);
    }
    search_->set_scrutiny(sample_ == 0 ? Search::Scrutiny::Close : Search::Scrutiny::Usual);
    examine_sample(values);
    target->require_own_device();
  }
  left_to_the_cpu_ = left_to_the_cpu(prober, untouched(model_->graph(), run.first));
  if (are_inputs_made_up_)
    try_hard_samples();
  search_->end_samples();
  if (search_->result().earlier && culprits.cases().empty())
    report.notes.emplace_back(
        "The model fails only if the compiled program was called on other inputs before.");
  // A model can be invalid in ways that none of its subgraphs is.
  if (search_->result().unexplained && culprits.cases().empty())
    require_valid(context_, *model_);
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

void Investigation::try_hard_samples() {
  if (has_failed() || context_.options.depth == Depth::Compile)
    return;
  search_->set_scrutiny(Search::Scrutiny::Light);
  for (const HardSample& hard : make_hard_samples(model_->graph(), context_.options.inputs,
                                                  samples_.front(), *first_values_)) {
    if (has_failed())
      break;
    const auto chosen = choose_candidate(search_->prober(), hard, *first_values_);
    if (!chosen)
      continue;
    sample_ = samples_.size();
    samples_.push_back(chosen->first);
    traits_.push_back(hard.trait);
    examine_sample(chosen->second);
  }
  if (!traits_.empty() && has_failed() && culprits.cases().empty())
    report.notes.push_back(fmt::format("It fails on made-up inputs with {}.", traits_.back()));
  else if (!traits_.empty())
    report.notes.push_back(
        fmt::format("Harder inputs were tried too, with {}.", list_in_words(traits_)));
}

bool Investigation::excuse(const Case& culprit) {
  if (is_closer_to_wider_result(culprit)) {
    report.suspects.emplace_back(culprit.finding)
        .notes.emplace_back("It differs only because the reference rounds or overflows. In a wider "
                            "format, the reference gives the target's result.");
    return true;
  }
  const std::optional<NodeId> skipped = skipped_rounding(culprit);
  if (skipped)
    report.suspects.emplace_back(culprit.finding)
        .notes.push_back(
            fmt::format("It differs only because the target leaves out the rounding of "
                        "'{}', and so is more precise than the model asks for.",
                        culprit.prober.graph().node(*skipped).name));
  return skipped.has_value();
}

void Investigation::add_culprit(Case culprit, size_t compiles) {
  if (are_inputs_made_up_ && culprits.cases().empty() &&
      model_->may_be_undefined(*culprit.cut.values, culprit.cut.nodes))
    throw Error("the made-up inputs give {} values for which its result may be undefined, as on an "
                "overflow or a division by zero.\nGive inputs with --inputs, or their range with "
                "--val-range.",
                subject(culprit.finding));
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

SecondOpinion& Investigation::second_opinion() {
  const auto search = [this](const Prober& with, const SharedValues& values,
                             const Search::OnCulprit& on_culprit) {
    Search anew(with, /*attempts=*/1, method_.refine(on_culprit));
    std::invoke(method_.examine, anew, values);
    return anew.result();
  };
  if (!opinion_)
    opinion_.emplace(search_->prober().fresh(), culprits, report, search, [this](Case culprit) {
      add_culprit(std::move(culprit), context_.locating_compiles);
    });
  return *opinion_;
}

void Investigation::ask_for_second_opinion() {
  const Prober prober = search_->prober().fresh();
  SecondOpinion& opinion = second_opinion();
  if (has_failed() || !opinion.is_wanted())
    return;
  for (sample_ = 0; sample_ < samples_.size(); ++sample_) {
    const SharedValues values =
        sample_ == 0 ? first_values_ : prober.reference->capture(*model_, samples_[sample_]);
    if (const NodeSet left = opinion.ask(values); sample_ < samples_.size() - traits_.size())
      opinion.list_as_unchecked(left);
  }
  lacks_second_opinion_ = !opinion.suffices();
  if (has_failed() && opinion.suffices()) {
    const NodeSet rest = without(model_->graph().all_nodes(), opinion.guilty());
    report.healed =
        run_whole_model(prober, first_values_, rest, [] { return nullptr; }, 1).outcome.passes();
  }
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
  for (Backend* side :
       {search_->prober().backend.get(), search_->prober().reference->backend().get()})
    for (const std::string& note : side->notes())
      if (std::ranges::count(report.notes, note) == 0)
        report.notes.push_back(note);
  name_devices(report, search_->prober());
  append(report.unchecked, result.unchecked_outputs);
  append(report.unchecked, left_to_the_cpu_);
  if (result.per_node) {
    append(report.suspects, result.per_node->suspects(graph, result.guilty, result.unconfirmed));
    append(report.unchecked, result.per_node->unchecked(graph));
  }
  const Outcome& first = result.first->outcome;
  if (first.fails() && first.fault)
    report.failure = first.fault->message;
  report.mismatch = mismatch_of(graph, result.first->cut, first);
  report.sensitivity = first.sensitivity;
  report.healed |= has_examined_all_ && !result.guilty.empty() && !report.culprits.empty() &&
                   !result.unexplained && result.rest == SearchResult::Rest::Judged;

  // A default timeout is only a guess, so to overrun it with no culprit proves nothing.
  const bool may_be_slow =
      result.unexplained && result.unexplained->is_hang() && context_.options.timeout == 0;
  if (may_be_slow && report.culprits.empty())
    report.notes.emplace_back("The target may only be slow. Give it longer with --timeout.");
  const bool has_judged_most_nodes =
      result.per_node && 2 * result.per_node->judged() > graph.nodes().size();
  report.has_unexplained_failure = result.unexplained && !may_be_slow;
  report.has_enough_evidence =
      (result.unchecked_outputs.empty() || (has_judged_most_nodes && !has_lost_output(first))) &&
      !may_be_slow && !lacks_second_opinion_ &&
      (left_to_the_cpu_.empty() || left_to_the_cpu_.size() < graph.nodes().size());
  report.verdict = verdict_of(report);
}

} // namespace culpa
