#include <algorithm>
#include <cmath>
#include <map>

#include "culpa/graph/neighbourhood.h"
#include "culpa/hunt/dilution.h"
#include "culpa/hunt/per_node.h"
#include "culpa/hunt/strategies/strategy.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/append.h"

namespace culpa {
namespace {

/// How many nodes a window reaches back from a swamped value.
constexpr size_t kSwampedWindow = 16;

Found grossly_wrong_nodes(const ModelFailure& failure) {
  const PerNodeResults& alone = failure.per_node();
  Found found;
  for (size_t k = 0; k < alone.nodes.size(); ++k)
    if (alone.outcomes[k].has_wrong_results() && holds(failure.nodes, alone.nodes[k])) {
      found.add(failure.prober, alone.cuts[k]);
      found.candidates.back().gross = gross_errors(failure.prober.graph(), alone.outcomes[k]);
    }
  return found;
}

/// The usual windows, and one that ends at each place where an error would be swamped.
std::vector<NodeSet> windows_before_dilution(const ModelFailure& failure) {
  const Graph& graph = failure.prober.graph();
  const NodeSet nodes = deterministic(graph, failure.nodes);
  std::vector<NodeSet> found = windows(graph, nodes);
  if (found.size() == 1)
    found.clear(); // It is the whole model, which is right.
  for (const ValueId id : swamped_values(failure.prober, failure.cut.values, nodes))
    found.push_back(ancestors(graph, {id}, nodes, kSwampedWindow));
  std::erase_if(found, [](const NodeSet& window) { return window.size() < 2; });
  return found;
}

/// Most models are healthy, so this is told without measuring any noise.
std::vector<NodeSet> having_lost_half_their_digits(const ModelFailure& failure,
                                                   const std::vector<NodeSet>& windows) {
  Prober prober = failure.prober;
  prober.cache = nullptr;
  prober.policy.basis = ComparePolicy::Basis::DefaultTolerance;
  prober.context->progress.begin("Running neighbouring nodes together", 1);
  std::vector<Cut> cuts;
  cuts.reserve(windows.size());
  for (const NodeSet& nodes : windows)
    cuts.push_back(prober.cut({nodes, failure.cut.values}));
  const auto is_far_off = [&](const Evidence& each) {
    if (each.judgement.grade != Grade::Fail || each.judgement.flaw != Flaw::Value)
      return false;
    const DType dtype = each.actual->dtype();
    const DType format =
        coarser(prober.policy.coarsest_format(), is_continuous(dtype) ? dtype : DType::Float32);
    return each.judgement.relative_error > std::sqrt(ulp(format, 1));
  };
  std::vector<NodeSet> found;
  for (size_t k = 0; const Outcome& outcome : prober.probe_all(cuts)) {
    if (std::ranges::any_of(outcome.evidence, is_far_off))
      found.push_back(windows[k]);
    ++k;
  }
  return found;
}

/// Keeps the candidates that go grossly wrong inside the model too. Those with the same ops share a
/// compile.
Found keep_diluted(const ModelFailure& failure, Found found) {
  const Graph& graph = failure.prober.graph();
  std::map<std::string, std::vector<ValueId>> gross;
  for (const Found::Candidate& candidate : found.candidates)
    append(gross[ops_of(graph, candidate.cut)], candidate.gross);
  std::erase_if(gross, [&](const auto& entry) {
    return !is_diluted(failure.prober, failure.cut, entry.second);
  });
  std::erase_if(found.candidates, [&](const Found::Candidate& candidate) {
    return candidate.gross.empty() || !gross.contains(ops_of(graph, candidate.cut));
  });
  return found;
}

} // namespace

Found strategies::diluted(const ModelFailure& failure) {
  if (Found found = keep_diluted(failure, grossly_wrong_nodes(failure)); !found.candidates.empty())
    return found;
  const std::vector<NodeSet> windows = windows_before_dilution(failure);
  if (windows.empty())
    return {};
  std::vector<NodeSet> doubtful = having_lost_half_their_digits(failure, windows);
  return doubtful.empty() ? Found()
                          : keep_diluted(failure, search_windows(failure, std::move(doubtful)));
}

} // namespace culpa
