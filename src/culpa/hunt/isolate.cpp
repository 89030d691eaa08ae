#include "culpa/hunt/isolate.h"

#include <bit>

#include "culpa/hunt/bisect.h"
#include "culpa/hunt/steadiness.h"

namespace culpa {
namespace {

/// Each probe that hangs costs the whole timeout, and a large culprit is then merely a slow model.
constexpr size_t kLargestHang = 4;

} // namespace

std::optional<Cut> Isolator::isolate(Piece piece, const Outcome& failure,
                                     const FindAxes& dynamic_axes) {
  const Graph& graph = prober_.graph();
  prober_.context->progress.begin("Bisecting", std::bit_width(piece.nodes.size()) + 2);
  piece.dynamic = nullptr;
  was_skipped_ = false;

  bool is_reproduced = false;
  for (NodeSet& lead : leads_from(graph, piece.nodes, failure.fault ? failure.fault->message : ""))
    if (!is_reproduced && reproduces(piece.with_nodes(lead), failure)) {
      piece.nodes = std::move(lead);
      is_reproduced = true;
    }
  if (!is_reproduced && graph.has_dynamic_inputs() && !reproduces(piece, failure)) {
    piece.dynamic = dynamic_axes();
    if (!reproduces(piece, failure))
      return std::nullopt;
  }

  const BisectOracle oracle{
      .fails = [&](const NodeSet& nodes) { return reproduces(piece.with_nodes(nodes), failure); },
      .proves_flaky =
          [&](const NodeSet& nodes) { return proves_flaky(piece.with_nodes(nodes), failure); }};
  const std::optional<NodeSet> guilty =
      bisect(graph, piece.nodes, oracle, failure.is_hang() ? kLargestHang : kLargestCulprit);
  if (!guilty)
    return std::nullopt;
  if (piece.dynamic && reproduces({*guilty, piece.values}, failure))
    piece.dynamic = nullptr;
  return prober_.cut(piece.with_nodes(*guilty));
}

bool Isolator::reproduces(const Piece& piece, const Outcome& failure) {
  const Cut cut = prober_.cut(piece);
  if (cut.outputs.empty() || !prober_.reference->accepts(*prober_.model, cut))
    return false;
  const Outcome outcome = prober_.probe(cut);
  was_skipped_ |= outcome.fault && !outcome.fails();
  const std::string signature = signatures_.of(outcome);
  if (signature == signatures_.of(failure)) {
    if (on_progress)
      on_progress(cut, outcome);
    return true;
  }
  if (outcome.fault && outcome.fails()) {
    Sighting& known = other_faults_.try_emplace(signature, Sighting{piece, outcome}).first->second;
    if (piece.nodes.size() < known.piece.nodes.size())
      known = {piece, outcome};
  }
  return false;
}

bool Isolator::proves_flaky(const Piece& piece, const Outcome& failure) {
  if (prober_.attempts > 1 || failure.is_hang())
    return false;
  const Steadiness steadiness = retry_failure(prober_, prober_.cut(piece), 1);
  if (steadiness.failure)
    steadiness.equip(prober_);
  return prober_.attempts > 1;
}

} // namespace culpa
