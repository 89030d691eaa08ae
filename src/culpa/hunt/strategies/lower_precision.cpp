#include <cmath>
#include <fmt/core.h>
#include <set>

#include "culpa/hunt/quantised_inputs.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/strategies/strategy.h"
#include "culpa/hunt/tf32_products.h"
#include "culpa/numerics/tf32.h"
#include "culpa/reduce/example.h"

namespace culpa {
namespace {

/// No format that is in use is this far off in one op.
constexpr double kLargestRoundingError = 0.05;
/// With fewer nodes than these, the fault more likely lies in a kernel than in the format.
constexpr size_t kFewestOfMixedOps = 3;
constexpr size_t kFewestOfOneOp = 16;
/// A finer format is preferred if it explains this share of what a coarser one does.
constexpr double kShareToExplain = 0.9;
constexpr size_t kMostExamplesTried = 3;

bool could_be_rounding(const Outcome& outcome) {
  return outcome.has_wrong_results() && outcome.flaw == Flaw::Value &&
         std::isfinite(outcome.severity) && outcome.relative_error < kLargestRoundingError;
}

bool is_widespread(const Graph& graph, const std::vector<Cut>& cuts) {
  std::set<std::string> ops;
  for (const Cut& cut : cuts)
    ops.insert(ops_of(graph, cut));
  return cuts.size() >= (ops.size() > 1 ? kFewestOfMixedOps : kFewestOfOneOp);
}

/// Those of `cuts` whose grade is better than `limit` when they are held to `format`.
std::vector<Cut> explained_by(DType format, Grade limit, Prober prober,
                              const std::vector<Cut>& cuts) {
  if (mantissa_bits(format) >= mantissa_bits(prober.policy.precision) &&
      !prober.policy.tolerances.of(format))
    return {};
  prober.policy = {format};
  const std::vector<Outcome> outcomes = prober.probe_all(cuts);
  std::vector<Cut> explained;
  for (size_t k = 0; k < cuts.size(); ++k)
    if (outcomes[k].grade < limit)
      explained.push_back(cuts[k]);
  return explained;
}

/// Whether a product is right to float32's precision on operands that TF32 holds exactly. A small
/// fault of any other kind would show on those too.
bool is_right_on_tf32_operands(const Prober& prober, const Cut& cut) {
  const reduce::Example example(prober.graph(), cut, std::nullopt);
  reduce::Example::Edits edits;
  for (const ValueId id : example.data)
    if (example.tensor(id).dtype() == DType::Float32)
      edits.emplace_back(id, rounded_to_tf32(example.tensor(id)));
  const std::optional<Cut> exact =
      prober.reference->recompute(*prober.model, example.with(edits).cut);
  return exact && prober.fresh().probe(*exact).grade == Grade::Pass;
}

/// The policy that holds a target to its own rounding errors, whatever tolerances the user gave.
ComparePolicy without_tolerances(ComparePolicy policy) {
  policy.tolerances = {};
  return policy;
}

/// Makes one cut's finding stand for all of `cuts`.
void generalise(Case& example, std::string_view cause, const std::vector<Cut>& cuts) {
  Finding& finding = example.finding;
  finding.kind = Kind::Precision;
  finding.notes.push_back(fmt::format(
      "These nodes are as far off as {} would make them; the rest of the hunt allows for that. The "
      "mismatch and the reproducer are those of '{}'.",
      cause, finding.nodes.back().name));
  finding.nodes.clear();
  for (const Cut& cut : cuts)
    finding.nodes.push_back(record(example.prober.graph(), *cut.values, cut.nodes.back()));
  example.group = name_of(Kind::Precision);
}

/// One finding for all the cuts that `cause` explains, and that `allowing` allows for.
Found as_one_finding(const Prober& prober, const std::vector<Cut>& explained,
                     std::string_view cause, const ComparePolicy& allowing) {
  for (size_t k = 0; k < std::min(explained.size(), kMostExamplesTried); ++k)
    if (std::optional<Case> example = confirm(prober, explained[k], 1)) {
      generalise(*example, cause, explained);
      return {.lower_precision = {{allowing, std::move(*example)}}};
    }
  return {};
}

} // namespace

Found strategies::tf32(const ModelFailure& failure) {
  const Prober& prober = failure.prober;
  if (prober.policy.allows_tf32)
    return {};
  const PerNodeResults& alone = failure.per_node();
  std::vector<Cut> doubtful, explained;
  for (size_t k = 0; k < alone.nodes.size(); ++k)
    if (could_be_rounding(alone.outcomes[k]) && holds(failure.nodes, alone.nodes[k]) &&
        !tf32_operands(prober.graph().node(alone.nodes[k]), *alone.cuts[k].values).empty())
      doubtful.push_back(alone.cuts[k]);

  Prober allowing = prober;
  allowing.policy = without_tolerances(prober.policy);
  allowing.policy.allows_tf32 = true;
  const std::vector<Outcome> outcomes = allowing.probe_all(doubtful);
  for (size_t k = 0; k < doubtful.size(); ++k)
    if (outcomes[k].grade == Grade::Pass || outcomes[k].grade == Grade::Suspect)
      explained.push_back(doubtful[k]);
  // A fused op rounds its own intermediate results too, so one proof may not do for each kind.
  std::set<std::string> tried;
  const auto is_proof = [&](const Cut& cut) {
    return tried.insert(ops_of(prober.graph(), cut)).second &&
           is_right_on_tf32_operands(prober, cut);
  };
  if (std::ranges::none_of(explained, is_proof))
    return {};
  Found found = as_one_finding(prober, explained, "TF32", allowing.policy);
  if (found.lower_precision)
    found.lower_precision->example.finding.notes.emplace_back(
        "The error is gone when the operands are rounded to TF32 first. If TF32 is intended, "
        "declare it by adding precision=tf32 to the target's options.");
  return found;
}

Found strategies::lower_precision(const ModelFailure& failure) {
  const Prober& prober = failure.prober;
  const PerNodeResults& alone = failure.per_node();
  std::vector<Cut> doubtful;
  for (size_t k = 0; k < alone.nodes.size(); ++k)
    if (could_be_rounding(alone.outcomes[k]) && holds(failure.nodes, alone.nodes[k]))
      doubtful.push_back(alone.cuts[k]);
  if (!is_widespread(prober.graph(), doubtful))
    return {};

  std::vector<Cut> explained;
  DType format = prober.policy.precision;
  for (const DType finer : {DType::BFloat16, DType::Float16, DType::Float32}) {
    std::vector<Cut> cuts =
        explained_by(finer, explained.empty() ? Grade::Fail : Grade::Suspect, prober, doubtful);
    if (static_cast<double>(cuts.size()) <
            kShareToExplain * static_cast<double>(explained.size()) ||
        !is_widespread(prober.graph(), cuts))
      break;
    explained = std::move(cuts);
    format = finer;
  }
  return as_one_finding(prober, explained, name_of(format), {format});
}

Found strategies::quantised_inputs(const ModelFailure& failure) {
  const Prober& prober = failure.prober;
  if (prober.policy.allows_quantised_inputs)
    return {};
  std::vector<Cut> products, failing, explained;
  for (const NodeId node : failure.nodes)
    if (std::optional<NodeSet> nodes =
            with_quantised_weights(prober.graph(), *failure.cut.values, node))
      products.push_back(prober.cut({std::move(*nodes), failure.cut.values}));
  const std::vector<Outcome> before = prober.probe_all(products);
  for (size_t k = 0; k < products.size(); ++k)
    if (before[k].has_wrong_results())
      failing.push_back(products[k]);

  Prober allowing = prober;
  allowing.policy = without_tolerances(prober.policy);
  allowing.policy.allows_quantised_inputs = true;
  const std::vector<Outcome> after = allowing.probe_all(failing);
  for (size_t k = 0; k < failing.size(); ++k)
    if (!after[k].fails())
      explained.push_back(failing[k]);
  return as_one_finding(prober, explained, "quantising their inputs to 8 bits", allowing.policy);
}

} // namespace culpa
