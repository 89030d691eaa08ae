#include "culpa/hunt/judge_outputs.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "culpa/graph/neighbourhood.h"
#include "culpa/hunt/noise.h"
#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// What a value inherits from the nodes that compute it within a cut.
struct Lineage {
  /// The coarsest format on the way.
  DType precision = DType::Float64;
  bool is_random = false;
};

std::unordered_map<ValueId, Lineage> trace(const Graph& graph, const Cut& cut, DType precision) {
  std::unordered_map<ValueId, Lineage> lineages;
  for (const NodeId id : cut.nodes) {
    const Node& node = graph.node(id);
    Lineage inherited{precision, node.is_random};
    for (const Operand& operand : node.inputs)
      if (const auto found = lineages.find(operand.value); found != lineages.end()) {
        inherited.is_random |= found->second.is_random;
        if (operand.use == Use::Data)
          inherited.precision = coarser(inherited.precision, found->second.precision);
      }
    for (const ValueId output : node.outputs) {
      Lineage& lineage = lineages[output] = inherited;
      if (const Tensor* tensor = cut.values->find(output); tensor && is_continuous(tensor->dtype()))
        lineage.precision = coarser(lineage.precision, tensor->dtype());
    }
  }
  return lineages;
}

/// One output of one cut, on its way to a verdict.
struct Hearing {
  Evidence evidence;
  const Tensor* expected = nullptr;
  DType precision = DType::Float64;
  /// Measured noise could change the verdict.
  bool is_open = false;

  void judge_by(ErrorBound bound) {
    evidence.judgement = judge(*evidence.actual, *expected, bound);
    evidence.bound = std::move(bound);
    evidence.reason = evidence.judgement.grade == Grade::Unchecked ? kTooNoisy : "";
  }
  /// Requires a continuous format.
  bool has_half_its_digits() const {
    return evidence.judgement.relative_error <=
           std::sqrt(ulp(coarser(precision, expected->dtype()), 1));
  }
  bool is_gross() const {
    return is_open && evidence.judgement.grade == Grade::Fail && is_continuous(expected->dtype()) &&
           !has_half_its_digits();
  }
  void leave_unchecked(std::string_view reason) {
    evidence.judgement.grade = Grade::Unchecked;
    evidence.reason = reason;
    is_open = false;
  }
};

Hearing hear(ValueId value, const Cut& cut, const std::optional<Tensor>& actual,
             std::optional<Lineage> lineage, const ComparePolicy& policy) {
  Hearing hearing{.evidence = {.value = value},
                  .expected = cut.values->find(value),
                  .precision = lineage ? lineage->precision : policy.precision};
  if (!hearing.expected || !actual) {
    hearing.leave_unchecked("it is not a tensor that both back ends can hand over");
  } else if (lineage && lineage->is_random) {
    hearing.leave_unchecked("it depends on random draws");
  } else {
    const Tensor& expected = *hearing.expected;
    const std::optional<Tolerance> tolerance = policy.tolerances.of(expected.dtype());
    hearing.evidence.actual = actual;
    if (!same_bytes(*actual, expected))
      hearing.judge_by(tolerance ? ErrorBound::for_tolerance(*tolerance)
                                 : ErrorBound::for_rounding(expected, hearing.precision));
    const Grade grade = hearing.evidence.judgement.grade;
    hearing.is_open =
        grade != Grade::Pass && lineage && !tolerance && actual->dtype() == expected.dtype();
    if (grade == Grade::Unchecked && tolerance)
      hearing.evidence.reason = kTooTolerant;
    if (grade == Grade::Pass && is_all_nan(expected))
      hearing.leave_unchecked(kAllNan);
  }
  return hearing;
}

void hear_again(Hearing& hearing, const NoiseReading& reading, const Reruns& reruns) {
  if (hearing.evidence.judgement.flaw == Flaw::Type) {
    if (reading.is_unstable)
      hearing.leave_unchecked("rounding alone can change its shape");
  } else if (reruns.small.size() >= 2) {
    hearing.judge_by(ErrorBound::for_rounding(*hearing.expected, hearing.precision, reruns));
  } else if (reading.is_measurable) {
    hearing.leave_unchecked("rounding alone can change a shape that it depends on");
  } else {
    // With no noise to go by, agreement still counts, but a difference accuses nobody.
    const DType dtype = hearing.expected->dtype();
    hearing.judge_by(ErrorBound::for_tolerance(
        default_tolerance(is_continuous(dtype) ? coarser(hearing.precision, dtype) : dtype)));
    if (hearing.evidence.judgement.grade != Grade::Pass)
      hearing.leave_unchecked("it differs by more than torch.testing's default tolerance, but the "
                              "reference could not be rerun to measure its noise");
  }
  hearing.is_open &= hearing.evidence.judgement.grade == Grade::Fail;
}

void go_by_gross_errors(std::vector<Hearing>& hearings) {
  for (Hearing& hearing : hearings)
    if (hearing.is_gross())
      hearing.is_open = false;
    else if (hearing.is_open)
      hearing.leave_unchecked("its noise was not measured");
}

/// The least of a cut that computes its open outputs. It has no outputs if none is open.
Cut open_part(const Graph& graph, const Cut& cut, const std::vector<Hearing>& hearings) {
  std::vector<ValueId> open;
  for (const Hearing& hearing : hearings)
    if (hearing.is_open)
      open.push_back(hearing.evidence.value);
  Cut part = cut_out(graph, {ancestors(graph, open, cut.nodes), cut.values});
  part.outputs = make_set(std::move(open));
  return part;
}

void settle(const Model& model, Evaluator& reference, DType precision, std::span<const Cut> cuts,
            std::vector<std::vector<Hearing>>& hearings) {
  std::vector<Cut> parts;
  std::vector<size_t> owners;
  for (size_t index = 0; index < cuts.size(); ++index)
    if (std::ranges::any_of(hearings[index], &Hearing::is_open)) {
      parts.push_back(open_part(model.graph(), cuts[index], hearings[index]));
      owners.push_back(index);
    }
  if (parts.empty())
    return;

  NoiseMeter meter(model, reference, precision, parts);
  const auto hear_all_again = [&] {
    bool any_open = false;
    for (size_t part = 0; part < parts.size(); ++part)
      for (Hearing& hearing : hearings[owners[part]]) {
        if (!hearing.is_open)
          continue;
        const std::vector<ValueId>& outputs = parts[part].outputs;
        const size_t k =
            std::ranges::lower_bound(outputs, hearing.evidence.value) - outputs.begin();
        hear_again(hearing, meter.reading(part), meter.reading(part).outputs[k]);
        any_open |= hearing.is_open;
      }
    return any_open;
  };
  meter.rerun_small();
  if (!hear_all_again())
    return;
  meter.rerun_large();
  hear_all_again();
}

bool is_clearly_right(const Hearing& hearing, const ComparePolicy& policy) {
  const Judgement& judgement = hearing.evidence.judgement;
  if (judgement.grade == Grade::Fail || judgement.grade == Grade::Unchecked)
    return false;
  const DType dtype = hearing.expected->dtype();
  if (policy.tolerances.of(dtype) || judgement.relative_error == 0)
    return true;
  return is_continuous(dtype) && hearing.has_half_its_digits();
}

Outcome conclude(std::vector<Hearing> hearings, const ComparePolicy& policy) {
  if (hearings.empty())
    return Outcome::unchecked("it gives no tensor to compare");
  Outcome outcome{.is_clearly_right = true};
  for (Hearing& hearing : hearings) {
    outcome.is_clearly_right &= is_clearly_right(hearing, policy);
    if (hearing.evidence.judgement.grade == Grade::Fail)
      outcome.wrong.push_back(hearing.evidence.value);
    outcome.evidence.push_back(std::move(hearing.evidence));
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
  std::vector<std::vector<Hearing>> hearings(cuts.size());
  for (size_t index = 0; index < cuts.size(); ++index) {
    const Cut& cut = cuts[index];
    const auto lineages = trace(model.graph(), cut, policy.precision);
    for (size_t k = 0; k < cut.outputs.size(); ++k) {
      const auto lineage = lineages.find(cut.outputs[k]);
      hearings[index].push_back(
          hear(cut.outputs[k], cut, results[index][k],
               lineage == lineages.end() ? std::nullopt : std::optional(lineage->second), policy));
    }
    if (is_screened && is_screened(cut) && std::ranges::any_of(hearings[index], &Hearing::is_gross))
      go_by_gross_errors(hearings[index]);
  }
  settle(model, reference, policy.precision, cuts, hearings);

  std::vector<Outcome> outcomes;
  outcomes.reserve(cuts.size());
  for (std::vector<Hearing>& each : hearings)
    outcomes.push_back(conclude(std::move(each), policy));
  return outcomes;
}

bool has_unstable_shapes(const Model& model, Evaluator& reference, const ComparePolicy& policy,
                         const Cut& cut) {
  NoiseMeter meter(model, reference, policy.precision, {cut});
  meter.rerun_small();
  if (!meter.reading(0).is_unstable)
    meter.rerun_large();
  return meter.reading(0).is_unstable;
}

std::vector<std::optional<ErrorBound>> error_bounds(const Model& model, Evaluator& reference,
                                                    const ComparePolicy& policy, const Cut& cut) {
  NoiseMeter meter(model, reference, policy.precision, {cut});
  meter.rerun_small();
  meter.rerun_large();
  const auto lineages = trace(model.graph(), cut, policy.precision);
  std::vector<std::optional<ErrorBound>> found(cut.outputs.size());
  for (size_t k = 0; k < found.size(); ++k) {
    const Tensor& expected = cut.values->at(cut.outputs[k]);
    const Lineage& lineage = lineages.at(cut.outputs[k]);
    const std::optional<Tolerance> tolerance = policy.tolerances.of(expected.dtype());
    if (!lineage.is_random)
      found[k] = tolerance ? ErrorBound::for_tolerance(*tolerance)
                           : ErrorBound::for_rounding(expected, lineage.precision,
                                                      meter.reading(0).outputs[k]);
  }
  return found;
}

} // namespace culpa
