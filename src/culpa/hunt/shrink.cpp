#include "culpa/hunt/shrink.h"

#include <algorithm>
#include <fmt/core.h>

#include "culpa/hunt/signature.h"
#include "culpa/reduce/example.h"

namespace culpa {
namespace {

constexpr size_t kMostShrinkingProbes = 48;
/// A smaller case must fail by a wide margin, or it may have become a matter of rounding.
constexpr double kClearSeverity = 8;

std::optional<reduce::Example::Element> worst_element(const Outcome& outcome) {
  const Evidence* worst = outcome.worst();
  if (!worst || worst->judgement.worst.empty())
    return std::nullopt;
  return {{worst->value, worst->judgement.worst.front()}};
}

/// Values that make the reference give NaN, or nothing at all, lead to other bugs.
bool has_degenerated(const Graph& graph, const Cut& cut, const Values& earlier) {
  return std::ranges::any_of(live_results(graph, cut.nodes), [&](ValueId id) {
    const Tensor *now = cut.values->find(id), *before = earlier.find(id);
    return now && before &&
           ((has(*now, NonFinite::Either) && !has(*before, NonFinite::Either)) ||
            (now->size() == 0 && before->size() > 0));
  });
}

/// A driver that keeps `culprit` at the simplest example that has been seen to show its bug.
reduce::Driver<reduce::Example> driver_for(Case& culprit, size_t most_probes) {
  const Prober& prober = culprit.prober;
  const auto is_valid = [&](reduce::Example& example) {
    const std::optional<Cut> cut = prober.reference->recompute(*prober.model, example.cut);
    if (cut)
      example.cut = *cut;
    return cut && !has_degenerated(prober.graph(), *cut, *culprit.cut.values);
  };
  const double least_severity = std::min(culprit.outcome.severity, kClearSeverity);
  const auto shows_the_bug = [&, least_severity](reduce::Example& example) {
    Outcome outcome = prober.probe(example.cut);
    const Signatures signatures(prober.graph());
    if (signatures.of(outcome) != signatures.of(culprit.outcome) ||
        outcome.flaw != culprit.outcome.flaw || outcome.severity < least_severity)
      return false;
    example.worst = worst_element(outcome);
    culprit.cut = example.cut;
    culprit.generators = example.generators;
    culprit.outcome = std::move(outcome);
    return true;
  };
  return {{prober.graph(), culprit.cut, worst_element(culprit.outcome)},
          shows_the_bug,
          most_probes,
          is_valid};
}

/// Gives the culprit pseudonyms, if it still fails under them.
bool take_out_names(Case& culprit) {
  Prober nameless = culprit.prober;
  nameless.anonymous = true;
  Outcome outcome = nameless.probe(culprit.cut);
  const Signatures signatures(nameless.graph());
  if (signatures.of(outcome) != signatures.of(culprit.outcome))
    return false;
  culprit.prober = std::move(nameless);
  culprit.outcome = std::move(outcome);
  return true;
}

} // namespace

bool shrink(Case& culprit) {
  reduce::Driver<reduce::Example> driver = driver_for(culprit, kMostShrinkingProbes);
  reduce::shrink(driver);
  return !driver.is_spent();
}

void seed_large_values(Case& culprit) {
  constexpr size_t kMostProbes = 6;
  reduce::Driver<reduce::Example> driver = driver_for(culprit, kMostProbes);
  reduce::seed_values(driver);
}

void anonymize(Case& culprit, Finding& finding) {
  const Graph& graph = culprit.prober.graph();
  reduce::Driver<reduce::Example> driver = driver_for(culprit, reduce::kUnlimited);
  Strings leaks, scalars;
  for (const ValueId id : reduce::anonymize_values(driver)) {
    const Tensor& kept = culprit.cut.values->at(id);
    const bool is_scalar =
        kept.size() == 1 && kept.dtype() != DType::String && graph.value(id).is_constant;
    (is_scalar ? scalars : leaks)
        .push_back(fmt::format("the values of '{}'", graph.value(id).name));
  }
  for (const ValueId id : culprit.cut.inputs)
    if (culprit.cut.values->at(id).is_nested())
      leaks.push_back(fmt::format("the values of '{}'", graph.value(id).name));
  for (const ValueId id : culprit.cut.constants)
    if (!culprit.cut.values->find(id))
      leaks.push_back(fmt::format("the constant '{}'", graph.value(id).name));
  for (const NodeId id : culprit.cut.nodes)
    if (const Node& node = graph.node(id); node.has_body || node.holds_data)
      leaks.push_back(fmt::format("what '{}' holds inside it", node.name));
  if (culprit.prober.earlier)
    leaks.emplace_back("the inputs of the first call");
  if (!take_out_names(culprit))
    leaks.emplace_back("the names");

  finding.anonymous = leaks.empty();
  if (!leaks.empty())
    finding.notes.push_back(fmt::format("The reproducer is NOT anonymous: it keeps {}, which could "
                                        "not be replaced without losing the bug.",
                                        list_in_words(leaks)));
  else
    finding.notes.push_back(
        fmt::format("The reproducer is anonymous, and still fails. It keeps the ops, their "
                    "attributes and shapes{}{}.",
                    scalars.empty() ? "" : ", and these single numbers: ", list_in_words(scalars)));
}

} // namespace culpa
