#include "culpa/hunt/judge_outputs.h"

#include <algorithm>
#include <unordered_map>

#include "culpa/graph/neighbourhood.h"
#include "culpa/hunt/noise.h"
#include "culpa/hunt/open_ops.h"
#include "culpa/hunt/tf32_products.h"
#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// An input or a constant of a cut.
ResultPair given(const Cut& cut, ValueId id) {
  ResultPair pair{.expected = cut.values->find(id), .is_computed = false, .is_copy = true};
  if (pair.expected && is_continuous(pair.expected->dtype()))
    pair.precision = component_of(pair.expected->dtype());
  return pair;
}

/// The cut's outputs, so far with only the reference's side. Each inherits randomness and the
/// coarsest format from the values that it is computed from.
std::vector<ResultPair> expected_results(const Graph& graph, const Cut& cut,
                                         const ComparePolicy& policy) {
  std::unordered_map<ValueId, ResultPair> computed;
  for (const NodeId id : cut.nodes) {
    const Node& node = graph.node(id);
    ResultPair inherited{.is_random = node.is_random,
                         .is_copy = node.arithmetic == Arithmetic::Copy};
    if (policy.allows_tf32 && !tf32_operands(node, *cut.values).empty())
      inherited.precision = DType::TFloat32;
    for (const Operand& operand : node.inputs) {
      const auto found = computed.find(operand.value);
      const ResultPair source = found != computed.end() ? found->second : given(cut, operand.value);
      inherited.is_random |= source.is_random;
      inherited.is_copy &= source.is_copy || operand.use == Use::ShapeOnly;
      if (operand.use == Use::Data)
        inherited.precision = coarser(inherited.precision, source.precision);
    }
    for (const ValueId output : node.outputs) {
      ResultPair& pair = computed[output] = inherited;
      pair.expected = cut.values->find(output);
      pair.is_quantised = graph.value(output).is_quantised;
      if (pair.expected && is_continuous(pair.expected->dtype()))
        pair.precision = coarser(pair.precision, pair.expected->dtype());
    }
  }
  std::vector<ResultPair> pairs;
  pairs.reserve(cut.outputs.size());
  for (const ValueId id : cut.outputs)
    pairs.push_back(computed.contains(id) ? computed.at(id) : given(cut, id));
  return pairs;
}

/// The least of a cut that computes the outputs at `positions`.
Cut part_for(const Graph& graph, const Cut& cut, const std::vector<size_t>& positions) {
  std::vector<ValueId> outputs;
  outputs.reserve(positions.size());
  for (const size_t k : positions)
    outputs.push_back(cut.outputs[k]);
  Cut part = cut_out(graph, {ancestors(graph, outputs, cut.nodes), cut.values});
  part.outputs = make_set(std::move(outputs));
  return part;
}

/// The reruns of a part's outputs, at the positions that they have in the whole cut.
std::vector<Reruns> in_order_of(const Cut& cut, const Cut& part,
                                const std::vector<Reruns>& reruns) {
  std::vector<Reruns> ordered(cut.outputs.size());
  for (size_t k = 0; k < ordered.size(); ++k)
    if (const auto found = std::ranges::equal_range(part.outputs, cut.outputs[k]); !found.empty())
      ordered[k] = reruns[found.begin() - part.outputs.begin()];
  return ordered;
}

std::vector<std::vector<Assessment>> assess(const Model& model, Evaluator& reference,
                                            const ComparePolicy& policy, std::span<const Cut> cuts,
                                            std::span<const ProgramResults> programs) {
  std::vector<Cut> parts;
  std::optional<NoiseMeter> meter;
  const auto measure = [&](PerturbationSize size, std::span<const NoiseRequest> requests) {
    if (!meter) {
      for (const NoiseRequest& request : requests)
        parts.push_back(part_for(model.graph(), cuts[request.program], request.results));
      meter.emplace(model, reference, policy, parts);
    }
    std::vector<NoiseReading> readings = meter->measure(size);
    for (size_t k = 0; k < readings.size(); ++k)
      readings[k].outputs = in_order_of(cuts[requests[k].program], parts[k], readings[k].outputs);
    return readings;
  };
  return judge_results(programs, policy, measure);
}

/// A back end that has no sequences or maps is free to lay their elements out in its own way.
bool is_comparable(const Tensor& actual, const Tensor* expected) {
  return !expected || actual.is_nested() == expected->is_nested() || same_type(actual, *expected);
}

Outcome outcome_of(const Cut& cut, const ProgramResults& results,
                   std::vector<Assessment> assessments) {
  if (assessments.empty())
    return Outcome::unchecked("it gives no tensor to compare");
  Outcome outcome{.is_clearly_right = true};
  for (size_t k = 0; k < assessments.size(); ++k) {
    Evidence evidence{std::move(assessments[k]), cut.outputs[k]};
    if (const ResultPair& pair = results.pairs[k]; pair.actual && pair.expected && !pair.is_random)
      evidence.actual = *pair.actual;
    evidence.is_missing = !results.pairs[k].actual || !results.pairs[k].expected;
    outcome.is_clearly_right &= evidence.is_clearly_right;
    outcome.sensitivity = std::max(outcome.sensitivity, evidence.judgement.sensitivity);
    if (evidence.judgement.grade == Grade::Fail)
      outcome.wrong.push_back(evidence.value);
    outcome.evidence.push_back(std::move(evidence));
  }
  const Evidence& worst = *outcome.worst();
  outcome.grade = worst.judgement.grade;
  outcome.reason = worst.reason;
  outcome.flaw = worst.judgement.flaw;
  outcome.score = worst.judgement.score;
  outcome.severity = worst.judgement.severity();
  outcome.relative_error = worst.judgement.relative_error;
  return outcome;
}

} // namespace

std::vector<Outcome> judge_outputs(const Model& model, Evaluator& reference,
                                   const ComparePolicy& policy, std::span<const Cut> cuts,
                                   std::span<const Results> results,
                                   const IsScreened& is_screened) {
  std::vector<ProgramResults> programs(cuts.size());
  for (size_t index = 0; index < cuts.size(); ++index) {
    programs[index] = {expected_results(model.graph(), cuts[index], policy),
                       is_screened && is_screened(cuts[index])};
    for (size_t k = 0; k < cuts[index].outputs.size(); ++k)
      if (const std::optional<Tensor>& actual = results[index][k];
          actual && is_comparable(*actual, programs[index].pairs[k].expected))
        programs[index].pairs[k].actual = &*actual;
  }

  std::vector<std::vector<Assessment>> assessments =
      assess(model, reference, policy, cuts, programs);
  for (size_t index = 0; index < cuts.size(); ++index) {
    const auto judge_again = [&](const ProgramResults& program) -> std::vector<Assessment> {
      return std::move(
          assess(model, reference, policy, cuts.subspan(index, 1), {&program, 1}).front());
    };
    if (any_in_doubt(assessments[index]))
      allow_for(open_ops_in(model, reference, cuts[index]), programs[index], judge_again,
                assessments[index]);
  }

  std::vector<Outcome> outcomes;
  outcomes.reserve(cuts.size());
  for (size_t index = 0; index < cuts.size(); ++index)
    outcomes.push_back(outcome_of(cuts[index], programs[index], std::move(assessments[index])));
  return outcomes;
}

bool has_unstable_shapes(const Model& model, Evaluator& reference, const ComparePolicy& policy,
                         const Cut& cut) {
  NoiseMeter meter(model, reference, policy, {cut});
  return meter.measure(PerturbationSize::Small).front().is_unstable ||
         meter.measure(PerturbationSize::Large).front().is_unstable;
}

std::vector<std::optional<ErrorBound>> error_bounds(const Model& model, Evaluator& reference,
                                                    const ComparePolicy& policy, const Cut& cut) {
  NoiseMeter meter(model, reference, policy, {cut});
  const auto measure = [&](PerturbationSize size) { return meter.measure(size).front(); };
  const std::vector<ResultPair> pairs = expected_results(model.graph(), cut, policy);
  std::vector<std::optional<ErrorBound>> bounds(pairs.size());
  for (size_t k = 0; k < pairs.size(); ++k)
    if (pairs[k].expected && !pairs[k].is_random)
      bounds[k] = bound_to_save(pairs[k], k, policy, measure);
  return bounds;
}

} // namespace culpa
