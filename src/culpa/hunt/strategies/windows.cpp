#include "culpa/graph/neighbourhood.h"
#include "culpa/hunt/dilution.h"
#include "culpa/hunt/narrow.h"
#include "culpa/hunt/strategies/strategy.h"

namespace culpa {
namespace {

/// Runs all the windows in one compile, and gives those with wrong results.
std::vector<Failing> failing_windows(const ModelFailure& failure,
                                     const std::vector<NodeSet>& windows) {
  const Prober& prober = failure.prober;
  prober.context->progress.begin("Running neighbouring nodes together", 1);
  std::vector<Cut> cuts;
  for (const NodeSet& nodes : windows)
    if (nodes.size() > 1)
      cuts.push_back(prober.cut({nodes, failure.cut.values}));
  const std::vector<Outcome> outcomes = prober.probe_all(cuts);
  std::vector<Failing> failing;
  for (size_t k = 0; k < cuts.size(); ++k)
    if (outcomes[k].has_wrong_results())
      failing.push_back({cuts[k], outcomes[k]});
  return failing;
}

/// Windows whose wrong results depend on no common node, so that no bug is narrowed down twice.
std::vector<Failing> disjoint(const Graph& graph, const std::vector<Failing>& windows) {
  std::vector<Failing> taken;
  NodeSet used;
  for (const Failing& window : windows)
    if (const NodeSet cone = ancestors(graph, window.outcome.wrong, window.piece.nodes);
        !overlap(cone, used)) {
      used = with(used, cone);
      taken.push_back(window);
    }
  return taken;
}

} // namespace

Found search_windows(const ModelFailure& failure, std::vector<NodeSet> windows) {
  const Prober& prober = failure.prober;
  const Graph& graph = prober.graph();
  Found found;
  NodeSet located;
  // A window may hold two bugs, so one that failed is run again without what was found in it.
  for (std::vector<Failing> failing; !(failing = failing_windows(failure, windows)).empty();) {
    failure.on_progress(prober.cut(failing.front().piece), failing.front().outcome);
    prober.context->progress.begin("Narrowing down", 2);
    const size_t located_before = located.size();
    for (const Failing& least : narrow(prober, disjoint(graph, failing))) {
      found.is_gradual |= least.is_gradual;
      if (!least.is_gradual && least.piece.nodes.size() <= kLargestCulprit) {
        found.add(
            prober,
            prober.cut(Isolator(prober, least.outcome).without_shape_arithmetic(least.piece)));
        found.candidates.back().gross = gross_errors(graph, least.outcome);
        located = with(located, least.piece.nodes);
      }
    }
    if (located.size() == located_before)
      break;
    windows.clear();
    for (const Failing& window : failing)
      windows.push_back(without(window.piece.nodes, located));
  }
  return found;
}

Found strategies::windows(const ModelFailure& failure) {
  const Graph& graph = failure.prober.graph();
  return search_windows(failure, culpa::windows(graph, deterministic(graph, failure.nodes)));
}

} // namespace culpa
