#include "culpa/alignment/stretch.h"

#include "culpa/hunt/judge_outputs.h"
#include "culpa/numerics/precision.h"

namespace culpa::alignment {
namespace {

Cut cut_for(const Side& side, const NodeSet& nodes, SharedValues values, ValueId result) {
  Cut cut = cut_out(side.graph, {nodes, std::move(values)});
  cut.outputs = {result};
  return cut;
}

/// Minus infinity and a large negative number mask alike, so that is no fault inside a model.
Tensor comparable(const ModelPair& models, const Stretch& stretch) {
  const Link& link = stretch.result();
  const Tensor actual = models.as_reference(link, stretch.actual());
  const Tensor& expected = models.reference.values->at(link.reference);
  const bool is_inner = !models.trial.graph.value(link.trial).is_output;
  return is_inner && same_type(actual, expected) && is_float(actual.dtype())
             ? with_masks_of(actual, expected)
             : actual;
}

/// Only the values of the cut itself, so that a stretch takes no more room than its nodes.
SharedValues values_of(const Cut& cut, const Results& results) {
  const auto values = std::make_shared<Values>();
  for (const std::vector<ValueId>* group : {&cut.inputs, &cut.constants})
    for (const ValueId id : *group)
      if (const Tensor* tensor = cut.values->find(id))
        values->set(id, *tensor);
  for (size_t k = 0; k < results.size(); ++k)
    if (results[k])
      values->set(cut.outputs[k], *results[k]);
  return values;
}

} // namespace

void run(ModelPair& models, const std::vector<Stretch*>& stretches, bool is_screened) {
  const Side& trial = models.trial;
  std::vector<Cut> cuts;
  for (const Stretch* stretch : stretches) {
    Cut& cut = cuts.emplace_back(cut_out(trial.graph, {stretch->nodes[kTrial], stretch->values}));
    cut.outputs = trial.results_of(cut.nodes);
  }
  const std::vector<std::optional<Results>> results =
      trial.evaluator.run_side_by_side(trial.model, cuts, models.batch_bytes);

  std::vector<Stretch*> ran;
  for (size_t k = 0; k < cuts.size(); ++k) {
    Stretch& stretch = *stretches[k];
    stretch.values = results[k] ? values_of(cuts[k], *results[k]) : nullptr;
    stretch.outcome = Outcome::unchecked("it cannot be run alone");
    stretch.error = kInfinity;
    if (stretch.values && stretch.values->find(stretch.result().trial))
      ran.push_back(&stretch);
    else
      stretch.values = nullptr;
  }
  judge(models, ran, is_screened);
}

void judge(ModelPair& models, const std::vector<Stretch*>& stretches, bool is_screened) {
  const Side& reference = models.reference;
  std::vector<Cut> cuts;
  std::vector<Results> results;
  for (Stretch* stretch : stretches) {
    stretch->error = models.error_of(stretch->result(), stretch->actual());
    cuts.push_back(cut_for(reference, stretch->nodes[kReference], reference.values,
                           stretch->result().reference));
    results.push_back({comparable(models, *stretch)});
  }
  std::vector<Outcome> outcomes =
      judge_outputs(reference.model, reference.evaluator, models.policy, cuts, results,
                    [&](const Cut&) { return is_screened; });
  for (size_t k = 0; Stretch* stretch : stretches) {
    stretch->outcome = std::move(outcomes[k++]);
    stretch->is_suspect =
        stretch->outcome.fails() ||
        (stretch->outcome.passes() && stretch->error > models.doubtful_error.value_or(kInfinity));
  }
}

std::vector<bool> is_own_noise(ModelPair& models, const std::vector<Stretch>& stretches) {
  const Side& trial = models.trial;
  std::vector<Cut> cuts;
  std::vector<Results> results;
  for (const Stretch& stretch : stretches) {
    cuts.push_back(cut_for(trial, stretch.nodes[kTrial], stretch.values, stretch.result().trial));
    results.push_back({models.right_value(stretch.result())});
  }
  std::vector<bool> answers;
  for (const Outcome& outcome : judge_outputs(trial.model, trial.evaluator, models.policy, cuts,
                                              results, [](const Cut&) { return true; }))
    answers.push_back(outcome.passes());
  return answers;
}

std::vector<Stretch*> addresses_of(std::vector<Stretch>& stretches) {
  std::vector<Stretch*> addresses;
  addresses.reserve(stretches.size());
  for (Stretch& stretch : stretches)
    addresses.push_back(&stretch);
  return addresses;
}

} // namespace culpa::alignment
