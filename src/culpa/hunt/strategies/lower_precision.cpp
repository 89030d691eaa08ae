#include <cmath>
#include <fmt/core.h>
#include <set>

#include "culpa/hunt/quantised_inputs.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/strategies/strategy.h"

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
  allowing.policy = {.precision = prober.policy.precision, .allows_quantised_inputs = true};
  const std::vector<Outcome> after = allowing.probe_all(failing);
  for (size_t k = 0; k < failing.size(); ++k)
    if (!after[k].fails())
      explained.push_back(failing[k]);
  return as_one_finding(prober, explained, "quantising their inputs to 8 bits", allowing.policy);
}

} // namespace culpa
