#include "culpa/hunt/isolate.h"

#include <algorithm>
#include <bit>

#include "culpa/graph/neighbourhood.h"
#include "culpa/hunt/case.h"
#include "culpa/reduce/bisect.h"
#include "culpa/reduce/list_passes.h"

namespace culpa {
namespace {

/// Each probe that hangs costs the whole timeout, and a large culprit is then merely a slow model.
constexpr size_t kLargestHang = 4;
constexpr size_t kSurroundings = 16;

} // namespace

std::optional<Cut> Isolator::isolate(Piece piece, const FindAxes& dynamic_axes) {
  const Graph& graph = prober_.graph();
  prober_.context->progress.begin("Bisecting", std::bit_width(piece.nodes.size()) + 2);
  piece.dynamic = nullptr;
  piece.feeds_shapes = false;
  const auto fails = [&](const NodeSet& nodes) { return reproduces(piece.with_nodes(nodes)); };

  std::vector<NodeSet> named =
      nodes_named_by(failure_.fault ? failure_.fault->message : "", graph, piece.nodes);
  // A node that gives no tensor, such as one that makes a sequence, can run only with a reader.
  for (NodeSet& part : named)
    if (const NodeSet readers = graph.consumers(part.back());
        !readers.empty() && holds(piece.nodes, readers.front()) &&
        prober_.cut(piece.with_nodes(part)).outputs.empty())
      part.push_back(readers.front());

  auto part = std::ranges::find_if(named, fails);
  if (part == named.end() && graph.has_dynamic_inputs() && !reproduces(piece)) {
    piece.dynamic = dynamic_axes();
    piece.feeds_shapes = true;
    part = std::ranges::find_if(named, fails);
    if (part == named.end() && !reproduces(piece))
      return std::nullopt;
  }
  if (part != named.end())
    piece.nodes = *part;

  const std::optional<NodeSet> guilty = reduce::bisect(
      graph, piece.nodes, fails,
      [&](const NodeSet& nodes) { return proves_flaky(piece.with_nodes(nodes)); },
      failure_.is_hang() ? kLargestHang : kLargestCulprit);
  if (!guilty)
    return std::nullopt;
  piece = without_shape_arithmetic(piece.with_nodes(*guilty));
  const Piece pinned{piece.nodes, piece.values};
  return prober_.cut(piece.dynamic && reproduces(pinned) ? pinned : piece);
}

Piece Isolator::without_shape_arithmetic(const Piece& piece) {
  const Graph& graph = prober_.graph();
  Piece rest = piece;
  rest.feeds_shapes = !piece.feeds_shapes;
  std::erase_if(rest.nodes, [&](NodeId node) {
    const std::vector<ValueId>& outputs = graph.node(node).outputs;
    return !outputs.empty() && graph.value(outputs.front()).known == Known::FromShapes;
  });
  if (rest.nodes.empty() || prober_.cut(rest).nodes == prober_.cut(piece).nodes ||
      !reproduces(rest))
    return piece;
  reduce::Driver<NodeSet> driver(
      rest.nodes, [&](const NodeSet& nodes) { return reproduces(rest.with_nodes(nodes)); });
  reduce::drop_each(driver);
  return rest.with_nodes(driver.best());
}

bool Isolator::reproduces(const Piece& piece) {
  const Cut cut = prober_.cut(piece);
  if (cut.outputs.empty() || !prober_.reference->accepts(*prober_.model, cut))
    return false;
  const Outcome outcome = prober_.probe(cut);
  was_skipped_ |= outcome.fault && !outcome.fails();
  const std::string signature = signatures_.of(outcome);
  if (signature == signatures_.of(failure_)) {
    if (on_progress_)
      on_progress_(cut, outcome);
    return true;
  }
  if (outcome.fault && outcome.fails()) {
    SideFailure& known =
        side_failures_.try_emplace(signature, SideFailure{piece, outcome}).first->second;
    if (piece.nodes.size() < known.piece.nodes.size())
      known = {piece, outcome};
  }
  return false;
}

bool Isolator::proves_flaky(const Piece& piece) {
  if (prober_.retry.attempts > 1 || failure_.is_hang())
    return false;
  if (const FailureRate rate = repeat_failure(prober_, prober_.cut(piece), 1); rate.failure)
    prober_.retry.raise_to(rate.retry_policy());
  return prober_.retry.attempts > 1;
}

std::vector<NodeSet> nodes_named_by(std::string_view message, const Graph& graph,
                                    const NodeSet& within) {
  // Shorter names, such as "a" and "in", are ordinary words.
  const auto is_named = [&](const std::string& name) {
    return (name.size() > 3 || name.find_first_of("0123456789") != std::string::npos) &&
           !parse_number(name) && contains_word(message, name);
  };
  NodeSet named, by_op;
  for (const NodeId id : within) {
    const Node& node = graph.node(id);
    if (is_named(node.name) || std::ranges::any_of(node.outputs, [&](ValueId output) {
          return is_named(graph.value(output).name);
        }))
      named.push_back(id);
    if (contains_word(message, node.op))
      by_op.push_back(id);
  }
  std::vector<NodeId> around = named.empty() ? named : by_distance(graph, named, within);
  around.resize(std::min(around.size(), kSurroundings));
  std::vector<NodeSet> parts = {named, with(named, make_set(around)), by_op};
  std::erase_if(parts, [&](const NodeSet& part) { return part.empty() || part == within; });
  return parts;
}

} // namespace culpa
