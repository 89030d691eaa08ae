#include "culpa/hunt/hunt.h"

#include <algorithm>

#include "culpa/finding/wording.h"
#include "culpa/hunt/blame.h"
#include "culpa/hunt/cure.h"
#include "culpa/hunt/docket.h"
#include "culpa/hunt/non_finite.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/reference_run.h"
#include "culpa/hunt/search.h"
#include "culpa/support/append.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

class Hunt {
public:
  Hunt(std::shared_ptr<const Model> model, HuntContext& context)
      : model_(std::move(model)), graph_(model_->graph()), context_(context), docket_(context),
        report_{.node_count = graph_.nodes().size(),
                .target = record({context.options.target}),
                .notes = model_->notes(),
                .searched = context.search} {}

  Report run(const std::vector<Sample>& samples) {
    try {
      search(samples);
      check_shared_kernels();
      if (context_.options.explain)
        describe_error_growth();
      if (context_.options.explain && context_.search)
        find_cure();
    } catch (const Cancelled& cancelled) {
      report_.stopped = cancelled.what();
    }
    docket_.write_reproducers();
    conclude();
    return std::move(report_);
  }

private:
  void search(const std::vector<Sample>& samples) {
    context_.progress.begin("Running the reference");
    // Opened first, so that the two frameworks load at the same time.
    target_ = context_.backends.open(context_.options.target, model_->format());
    ReferenceRun baseline = run_reference(context_, *model_, samples);
    report_.target = record(target_->info());
    report_.reference = record(baseline.reference->backend()->info());
    append(report_.notes, baseline.notes);
    if (const std::optional<std::string> note = trace_non_finite(graph_, *baseline.first))
      report_.notes.push_back(*note);

    search_.emplace(Prober(context_, model_, target_, baseline.reference),
                    [&](Case culprit) { file(docket_.rule_on(std::move(culprit))); });
    samples_ = std::move(baseline.samples);
    for (size_t k = 0; k < samples_.size(); ++k) {
      const SharedValues values = k == 0 ? baseline.first : capture(*baseline.reference, k);
      const size_t culprits_before = docket_.cases().size();
      sample_ = k;
      search_->examine(values);
      if (docket_.cases().size() > culprits_before ||
          (search_->state().unexplained && failing_.empty()))
        failing_.push_back(values);
    }
    is_search_over_ = true;
  }

  SharedValues capture(Evaluator& reference, size_t sample) const {
    try {
      return reference.capture(*model_, samples_[sample]);
    } catch (const Fault& fault) {
      throw Error("the reference cannot run sample {}: {}", sample + 1, fault.message);
    }
  }

  void file(Case culprit) {
    report_.compiles = context_.locating_compiles;
    if (samples_.size() > 1)
      culprit.finding.notes.push_back(
          fmt::format("It showed with sample {} of {}.", sample_ + 1, samples_.size()));
    docket_.add(std::move(culprit));
  }

  /// Two sides of one library share their kernels' bugs, so such a pair passes only once an
  /// independent back end has run the model too.
  void check_shared_kernels() {
    if (report_.target.name != report_.reference.name || is_definitive(search_->prober()) ||
        target_->info().is_external || !docket_.cases().empty() || search_->state().unexplained)
      return;
    context_.progress.begin("Checking the kernels that both sides share");
    Witnesses witnesses(search_->prober(), Witnesses::Order::FastestFirst);
    while (const std::optional<Prober> witness = witnesses.next())
      if (cross_examine(*witness, witnesses))
        return;
    report_.unchecked.push_back(
        {"", "the kernels that the target shares with the reference went unchecked, since no "
             "independent back end that is installed could run the model"});
  }

  /// False if the witness cannot run the model.
  bool cross_examine(const Prober& witness, Witnesses& others) {
    const Outcome opinion = witness.probe(search_->state().first_cut);
    if (opinion.fault)
      return false;
    const std::string name = label(record(witness.backend->info()));
    if (!opinion.is_clearly_right || samples_.size() > 1) {
      const auto second = std::make_shared<Evaluator>(
          Runner(witness.backend, Runner::Role::Reference), context_.options.max_memory);
      Search search(Prober(context_, model_, target_, second), [&](Case culprit) {
        weigh_dissent(docket_.rule_on(std::move(culprit)), name);
      });
      try {
        for (sample_ = 0; sample_ < samples_.size(); ++sample_)
          search.examine(second->capture(*model_, samples_[sample_]));
      } catch (const Fault&) {
        return false;
      }
      // With no search, the model is not run again without what was found.
      const bool is_unexplained =
          search.state().unexplained && (context_.search || search.state().convicted.empty());
      if (is_unexplained && is_upheld_by(others)) {
        report_.notes.push_back(fmt::format("{} is itself wrong on the whole model.", name));
      } else if (is_unexplained) {
        is_disputed_ = true;
        report_.unchecked.push_back({"", fmt::format("{} gives other results than both sides, for "
                                                     "no cause that could be found",
                                                     name)});
      }
    }
    report_.notes.push_back(fmt::format("{} checked the kernels that both sides share.", name));
    return true;
  }

  /// Whether the next witness that can run the model agrees with both sides.
  bool is_upheld_by(Witnesses& witnesses) const {
    if (samples_.size() > 1)
      return false;
    while (const std::optional<Prober> witness = witnesses.next())
      if (const Outcome opinion = witness->probe(search_->state().first_cut); !opinion.fault)
        return opinion.is_clearly_right;
    return false;
  }

  void weigh_dissent(Case culprit, const std::string& witness) {
    Finding& finding = culprit.finding;
    if (finding.blame == Blame::Reference || culprit.outcome.fault) {
      report_.notes.push_back(fmt::format("{} is itself wrong on {}.", witness, subject(finding)));
      return;
    }
    finding.notes.push_back(fmt::format(
        "The reference gives the same result as the target; the expected values are those of {}.",
        witness));
    if (finding.blame == Blame::Target)
      return file(std::move(culprit));
    is_disputed_ = true;
    report_.suspects.push_back(std::move(finding));
  }

  void describe_error_growth() {
    const Search::State& state = search_->state();
    const bool is_unexplained =
        state.unexplained && !state.unexplained->fault && !state.has_erratic_culprit;
    const bool has_stray_nan =
        state.first->has_wrong_results() && state.first->flaw == Flaw::NonFinite &&
        std::ranges::none_of(docket_.cases(), [](const Case& each) {
          return each.finding.kind == Kind::Nan && each.cut.nodes.size() == 1;
        });
    if (context_.search && !is_unexplained && !has_stray_nan)
      return;
    context_.progress.begin("Following the error through the model", 1);
    Prober prober = search_->prober().fresh();
    const Outcome exposed =
        prober.compares() ? prober.probe(fully_exposed(graph_, state.first_cut.values)) : Outcome();
    if (const std::optional<std::string> note = first_new_non_finite(graph_, exposed))
      report_.notes.push_back(*note);
    if (state.survey && (is_unexplained || !context_.search))
      report_.rows = tabulate(graph_, *state.survey, exposed);
  }

  void find_cure() {
    docket_.name_passes();
    const auto is_ours = [](const Case& each) { return each.finding.blame != Blame::Reference; };
    const std::vector<Case>& cases = docket_.cases();
    if (failing_.empty() || (!cases.empty() && std::ranges::none_of(cases, is_ours)))
      return;
    context_.progress.begin("Trying workarounds");
    report_.workaround =
        find_workaround(search_->prober(), failing_, cases,
                        context_.options.anonymize ? fs::path() : context_.options.staging);
  }

  void conclude() {
    for (const Case& culprit : docket_.cases())
      report_.culprits.push_back(culprit.finding);
    report_.total_compiles = context_.compiles;
    report_.cached_compiles = context_.cached_compiles;
    if (report_.culprits.empty())
      report_.compiles = context_.locating_compiles;
    if (!search_ || !search_->state().first)
      return;

    const Search::State& state = search_->state();
    append(report_.notes, target_->notes());
    append(report_.suspects, state.suspects);
    append(report_.unchecked, state.unchecked_outputs);
    if (state.survey)
      append(report_.unchecked, state.survey->unchecked(graph_));
    if (state.first->fails())
      report_.failure = state.first->fault ? state.first->fault->message : "";
    report_.mismatch = mismatch_of(graph_, state.first_cut, *state.first);
    report_.healed =
        is_search_over_ && !state.convicted.empty() && !state.unexplained && !state.is_rest_unknown;
    if (state.unexplained && context_.search)
      describe_unexplained(state);
    report_.verdict = verdict(state);
    report_.has_unexplained_failure = state.unexplained && report_.verdict == Verdict::Fail;
    report_.has_enough_evidence = report_.verdict == Verdict::Pass || report_.healed;
  }

  void describe_unexplained(const Search::State& state) {
    if (!is_search_over_ && state.lead) {
      report_.suspects.push_back(*state.lead);
      report_.suspects.back().notes.emplace_back(
          "This is the smallest failing piece so far. Run the same command again to resume.");
    } else if (state.has_erratic_culprit && !state.unexplained->fault) {
      report_.notes.emplace_back(
          "The model still fails without its culprits. That was not searched, since "
          "which nodes go wrong changes from one compile to the next.");
    } else if (is_search_over_ && !report_.culprits.empty()) {
      report_.notes.push_back(fmt::format(
          "The model still fails without its culprits, and no small part of it shows why{}{}",
          state.unexplained->fault ? ": " : ".",
          state.unexplained->fault ? state.unexplained->fault->message : ""));
    }
  }

  Verdict verdict(const Search::State& state) {
    if (!report_.culprits.empty())
      return Verdict::Fail;
    if (state.unexplained && state.unexplained->is_hang() && context_.options.timeout == 0) {
      report_.notes.emplace_back("The target may only be slow. Give it longer with --timeout.");
      return Verdict::Inconclusive;
    }
    if (state.unexplained)
      return Verdict::Fail;
    const bool has_covered_most =
        state.survey && 2 * state.survey->judged() > graph_.nodes().size();
    const bool has_compared = state.unchecked_outputs.empty() || has_covered_most;
    return report_.stopped.empty() && has_compared && !is_disputed_ ? Verdict::Pass
                                                                    : Verdict::Inconclusive;
  }

  std::shared_ptr<const Model> model_;
  const Graph& graph_;
  HuntContext& context_;
  Docket docket_;
  Report report_;
  std::shared_ptr<Backend> target_;
  std::optional<Search> search_;
  std::vector<Sample> samples_;
  size_t sample_ = 0;
  /// The values of each sample that showed a failure.
  std::vector<SharedValues> failing_;
  bool is_search_over_ = false;
  /// An independent back end disagrees with both sides, and nothing settles who is right.
  bool is_disputed_ = false;
};

} // namespace

Report hunt(std::shared_ptr<const Model> model, const std::vector<Sample>& samples,
            HuntContext& context) {
  return Hunt(std::move(model), context).run(samples);
}

Report check(std::shared_ptr<const Model> model, const std::vector<Sample>& samples,
             HuntContext& context) {
  context.search = false;
  return hunt(std::move(model), samples, context);
}

} // namespace culpa
