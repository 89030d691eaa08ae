#include "culpa/hunt/narrow.h"
#include "culpa/hunt/strategies/strategy.h"

namespace culpa {
namespace {

bool builds_up_gradually(const Prober& prober, const Cut& cut) {
  const Outcome outcome = prober.probe(cut);
  return outcome.has_wrong_results() && narrow(prober, {{cut, outcome}}).front().is_gradual;
}

} // namespace

Found strategies::bisection(const ModelFailure& failure) {
  if (!failure.outcome.fails())
    return {};
  Isolator isolator(failure.prober, failure.outcome, failure.on_progress);
  const std::optional<Cut> cut =
      isolator.isolate({failure.cut.nodes, failure.cut.values}, failure.dynamic_axes);
  Found found{.retry = isolator.retry_policy(), .side_failures = isolator.side_failures()};
  if (!cut)
    return found;

  const bool is_single = cut->nodes.size() == 1;
  Prober prober = failure.prober;
  prober.retry = found.retry;
  found.is_gradual = !is_single && !failure.outcome.fault && builds_up_gradually(prober, *cut);
  Strings notes;
  if (isolator.was_skipped() && !is_single)
    notes.emplace_back(
        "The check skipped some smaller subgraphs, so not all of these nodes may be needed.");
  if (!found.is_gradual)
    found.add(prober, *cut, std::move(notes));
  return found;
}

} // namespace culpa
