#include "culpa/alignment/comparison.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "culpa/alignment/difference.h"
#include "culpa/alignment/interface.h"
#include "culpa/alignment/locate.h"
#include "culpa/finding/verdict.h"
#include "culpa/hunt/formats.h"
#include "culpa/hunt/judge_outputs.h"
#include "culpa/hunt/records.h"
#include "culpa/numerics/layout_diagnosis.h"
#include "culpa/numerics/precision.h"
#include "culpa/reproducer/sketch.h"
#include "culpa/support/append.h"
#include "culpa/support/cancellation.h"

namespace culpa::alignment {
namespace {

/// Results that agree to so many units in the last place leave no room for a fault that matters.
constexpr double kQuietOutput = 8, kQuietStretch = 16;

double largest_error(const Outcome& outcome) {
  double largest = 0;
  for (const Evidence& evidence : outcome.evidence)
    largest = std::max(largest, evidence.judgement.relative_error);
  return largest;
}

ModelPair pair_of(Side trial, Side reference, const HuntContext& context) {
  ModelPair models{
      std::move(trial), std::move(reference), {.tolerances = context.options.tolerances}};
  for (const Side* side : {&models.trial, &models.reference})
    if (const std::optional<DType> declared = side->evaluator.backend()->info().precision)
      models.policy.allow(*declared);
  const Formats ours(models.trial.graph, *models.trial.values),
      theirs(models.reference.graph, *models.reference.values);
  ours.allow_for(theirs, models.policy);
  const DType coarsest = ours.quantised + theirs.quantised > 0
                             ? DType::BFloat16
                             : coarser(models.policy.coarsest_format(), theirs.coarsest);
  models.tolerance = match_tolerance(coarsest);
  models.batch_bytes = context.batch_bytes();
  return models;
}

std::vector<NodeRecord> records_of(const Side& side, const NodeSet& nodes) {
  std::vector<NodeRecord> records;
  for (const NodeId id : nodes)
    records.push_back(record(side.graph, *side.values, id));
  return records;
}

class Comparison {
public:
  Comparison(ModelPair models, HuntContext& context)
      : models_(std::move(models)), context_(context) {}

  Report run(const std::string& reference_name) && {
    report_.alignment = {reference_name};
    report_.node_count = trial().graph.nodes().size();
    report_.searched = true;
    link();
    Attempt best{.values = trial().values, .outcome = judge_outputs_of(untouched_outputs())};
    const bool do_outputs_fail = best.outcome.fails();
    add_evidence(best.outcome);
    try {
      if (do_outputs_fail)
        best = search(best);
      if (best.outcome.passes())
        best = search_within_noise(best);
      report_.culprits = findings_for(best.faults);
    } catch (const Cancelled& cancelled) {
      report_.stopped = cancelled.what();
    }
    report_.healed = !report_.culprits.empty() && !best.outcome.fails();
    report_.has_unexplained_failure = do_outputs_fail && !report_.healed;
    tabulate(*best.values);
    report_.verdict = verdict_of(report_);
    return std::move(report_);
  }

private:
  Side& trial() { return models_.trial; }
  Side& reference() { return models_.reference; }

  void link() {
    outputs_ = link_outputs(models_, report_.notes);
    report_.has_enough_evidence = !outputs_.empty();
    for (const ValueId id : trial().graph.outputs())
      if (std::ranges::count(outputs_, id, &Link::trial) == 0) {
        report_.unchecked.push_back(
            {trial().graph.value(id).name, "the reference model has no such output"});
        report_.has_enough_evidence = false;
      }
    for (const ValueId id : reference().graph.outputs())
      if (std::ranges::count(outputs_, id, &Link::reference) == 0)
        report_.unchecked.push_back(
            {reference().graph.value(id).name, "only the reference model has this output"});
  }

  /// With every value kept, a target may have compiled the model in another way.
  Values untouched_outputs() {
    const Cut whole = untouched(trial().graph, trial().values);
    const Results results =
        trial().evaluator.compile(trial().model, {&whole, 1})->run(whole.feeds());
    Values values;
    for (size_t k = 0; k < results.size(); ++k)
      if (results[k])
        values.set(whole.outputs[k], *results[k]);
    return values;
  }

  Cut whole_reference() {
    Cut whole = untouched(reference().graph, reference().values);
    whole.outputs.clear();
    for (const Link& link : outputs_)
      whole.outputs.push_back(link.reference);
    return whole;
  }

  Outcome judge_outputs_of(const Values& run) {
    Results results;
    for (const Link& link : outputs_) {
      const Tensor* tensor = run.find(link.trial);
      results.push_back(tensor ? std::optional(models_.as_reference(link, *tensor)) : std::nullopt);
    }
    const Cut whole = whole_reference();
    return judge_outputs(reference().model, reference().evaluator, models_.policy, {&whole, 1},
                         {&results, 1})
        .front();
  }

  void add_evidence(const Outcome& outcome) {
    report_.sensitivity = outcome.sensitivity;
    if (outcome.fails())
      report_.mismatch = mismatch_of(reference().graph, whole_reference(), outcome);
    for (size_t k = 0; k < outcome.evidence.size(); ++k) {
      const Evidence& evidence = outcome.evidence[k];
      const std::string& name = trial().graph.value(outputs_[k].trial).name;
      if (report_.mismatch && &evidence == outcome.worst())
        report_.mismatch->value = name;
      if (evidence.judgement.grade == Grade::Unchecked) {
        report_.unchecked.push_back({name, evidence.reason});
        report_.has_enough_evidence = false;
      }
    }
  }

  /// The noise at the outputs is that of all layers, and can hide what one layer's would not.
  /// Unset if the outputs settle the matter, or if a tolerance or a narrow format allows for more.
  std::optional<double> doubtful_error(const Outcome& outcome) {
    const ComparePolicy& policy = models_.policy;
    const DType format = policy.coarsest_format();
    const double unit = ulp(format, 1);
    if (largest_error(outcome) <= kQuietOutput * unit || unit > ulp(DType::Float32, 1) ||
        policy.weighted_bits > 0 || policy.tolerances.of(format))
      return std::nullopt;
    return kQuietStretch * unit;
  }

  /// Some faults, and the run of the model in which their results were replaced.
  struct Attempt {
    std::vector<Stretch> faults;
    SharedValues values;
    Outcome outcome;
  };

  Attempt search(const Attempt& before) {
    context_.progress.begin("Looking for where the models part");
    Attempt next = before;
    next.faults =
        locate_faults(models_, outputs_, [&](const Stretch& stretch) { keep_measure(stretch); });
    if (next.faults.size() <= before.faults.size())
      return before;
    context_.progress.begin("Feeding in the reference's values");
    if (const SharedValues healed = heal(next.faults)) {
      next.values = healed;
      next.outcome = judge_outputs_of(*healed);
    }
    return next;
  }

  /// Where the outputs pass, a difference counts only if most of their error is due to it.
  Attempt search_within_noise(const Attempt& passing) {
    models_.doubtful_error = doubtful_error(passing.outcome);
    if (!models_.doubtful_error)
      return passing;
    Attempt closer = search(passing);
    if (largest_error(closer.outcome) > largest_error(passing.outcome) / 2) {
      if (passing.faults.empty())
        report_.suspects = findings_for(closer.faults);
      return passing;
    }
    if (passing.faults.empty())
      report_.notes.emplace_back("On these inputs the outputs are still within the rounding noise "
                                 "of the whole model, but most of their error is the culprits'.");
    return closer;
  }

  void keep_measure(const Stretch& stretch) {
    const Outcome& outcome = stretch.outcome;
    alone_.insert_or_assign(
        stretch.result().trial,
        std::pair(stretch.result(), measure(outcome.grade, outcome.score, stretch.error)));
  }

  /// Every value of the model, with the reference's in place of the faults' results.
  SharedValues heal(const std::vector<Stretch>& faults) {
    const auto fed = std::make_shared<Values>(*trial().values);
    std::vector<NodeId> replaced;
    for (const Stretch& fault : faults) {
      replaced.push_back(trial().graph.value(fault.result().trial).producer);
      for (const ValueId id : trial().graph.node(replaced.back()).outputs)
        if (const Tensor* tensor = fault.values->find(id))
          fed->set(id, *tensor);
    }
    for (const Stretch& fault : faults)
      fed->set(fault.result().trial, models_.right_value(fault.result()));
    const NodeSet rest = without(trial().graph.all_nodes(), make_set(std::move(replaced)));
    const std::optional<Cut> rerun =
        trial().evaluator.recompute(trial().model, cut_out(trial().graph, {rest, fed}));
    if (!rerun)
      return nullptr;
    for (const ValueId id : trial().results_of(rest))
      if (const Tensor* tensor = rerun->values->find(id))
        fed->set(id, *tensor);
    return fed;
  }

  /// For each fault, whether it is there on the model's plain back end too. If not, it is the
  /// target's.
  std::vector<bool> is_in_the_model(std::vector<Stretch> faults) {
    const std::string format = trial().model.format();
    const Spec plain = context_.backends.oracles(format).front().spec;
    std::vector<bool> answers(faults.size(), true);
    if (faults.empty() || plain.text() == context_.options.target.text())
      return answers;
    Evaluator evaluator({context_.backends.open(plain, format), Runner::Role::Oracle});
    ModelPair others{{trial().model, evaluator, trial().values},
                     reference(),
                     models_.policy,
                     models_.tolerance,
                     models_.batch_bytes};
    alignment::run(others, addresses_of(faults), /*is_screened=*/true);
    for (size_t k = 0; k < faults.size(); ++k)
      answers[k] = !faults[k].outcome.passes();
    return answers;
  }

  std::vector<Finding> findings_for(const std::vector<Stretch>& faults) {
    std::vector<Finding> findings;
    const std::vector<Difference> of_weights = compare_weights(models_, faults);
    const std::vector<bool> is_own = is_in_the_model(faults);
    std::map<std::string, size_t> groups;
    for (size_t k = 0; k < faults.size(); ++k) {
      if (k > 0 && faults[k].nodes == faults[k - 1].nodes)
        continue; // A further result of the same nodes.
      Difference difference = of_weights[k];
      if (!is_own[k])
        difference = {{"These nodes are right on the model's plain back end, so hunt the target "
                       "without a reference model."},
                      "target"};
      Finding finding = finding_for(faults[k], difference);
      finding.blame = is_own[k] ? Blame::Exporter : Blame::Target;
      std::string key = difference.cause;
      for (const std::vector<NodeRecord>* nodes : {&finding.nodes, &finding.counterpart})
        for (const NodeRecord& node : *nodes)
          key += '\n' + node.op;
      finding.group = groups.try_emplace(key, groups.size() + 1).first->second;
      findings.push_back(std::move(finding));
    }
    return findings;
  }

  /// Adds to `difference` if that gives no cause yet.
  Finding finding_for(const Stretch& fault, Difference& difference) {
    const Evidence& evidence = *fault.outcome.worst();
    const Tensor& expected = reference().values->at(fault.result().reference);
    if (difference.cause.empty()) {
      const Difference more = compare_definitions(models_, fault);
      difference.cause = more.cause;
      append(difference.sentences, more.sentences);
      if (const std::string slip = diagnose_layout(*evidence.actual, expected); !slip.empty())
        difference.sentences.push_back(fmt::format("Its result is the right one {}.", slip));
    }
    return {.kind = kind_of(fault.outcome.flaw),
            .nodes = records_of(trial(), fault.nodes[kTrial]),
            .mismatch = record(trial().graph.value(fault.result().trial).name, *evidence.actual,
                               expected, evidence.judgement),
            .notes = difference.sentences,
            .sketch = sketch_of(trial().graph, fault.nodes[kTrial]),
            .counterpart = records_of(reference(), fault.nodes[kReference]),
            .counterpart_sketch = sketch_of(reference().graph, fault.nodes[kReference])};
  }

  /// Matches the values of a run in which no fault hides the later ones.
  void tabulate(const Values& run) {
    context_.progress.begin("Matching the values of the two models");
    const TensorIndex index = reference().index(reference().graph.all_nodes());
    std::array<std::set<ValueId>, 2> matched;
    for (const ValueId id : trial().results_of(trial().graph.all_nodes())) {
      if (trial().graph.value(id).known != Known::AtRunTime)
        continue;
      Row::Measure alone = measure(Grade::Unchecked, {}, 0);
      std::optional<Link> link;
      if (const auto known = alone_.find(id); known != alone_.end())
        std::tie(link, alone) = known->second;
      else if (const auto match =
                   index.find(run.at(id), Fingerprint(run.at(id)), models_.tolerance))
        link = {id, static_cast<ValueId>(match->key), match->layout};
      if (!link)
        continue;
      matched[kTrial].insert(trial().origin(id));
      matched[kReference].insert(reference().origin(link->reference));
      const Node& node = trial().graph.node(trial().graph.value(id).producer);
      report_.rows.push_back({node.name,
                              node.op,
                              alone,
                              {"measured", 0, 0, models_.error_of(*link, trial().values->at(id))}});
    }
    for (const size_t side : {kTrial, kReference})
      report_.alignment->coverage[side] = coverage_of(models_.side(side), matched[side]);
  }

  static AlignmentRecord::Coverage coverage_of(Side& side, const std::set<ValueId>& origins) {
    AlignmentRecord::Coverage coverage;
    for (const Node& node : side.graph.nodes()) {
      if (node.outputs.empty() || side.graph.value(node.outputs.front()).known != Known::AtRunTime)
        continue;
      ++coverage.nodes;
      coverage.matched += std::ranges::any_of(node.outputs, [&](ValueId id) {
        return side.values->find(id) && origins.contains(side.origin(id));
      });
    }
    return coverage;
  }

  ModelPair models_;
  HuntContext& context_;
  std::vector<Link> outputs_;
  /// How each stretch that was run alone fared, by its result.
  std::map<ValueId, std::pair<Link, Row::Measure>> alone_;
  Report report_;
};

} // namespace

Report compare_models(Side trial, Side reference, const std::string& reference_name,
                      HuntContext& context) {
  return Comparison(pair_of(std::move(trial), std::move(reference), context), context)
      .run(reference_name);
}

} // namespace culpa::alignment
