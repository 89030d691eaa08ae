#include "culpa/reproducer/sketch.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

namespace culpa {
namespace {

constexpr size_t kMostGuilty = 24;
constexpr size_t kMostNeighbours = 16;
/// Or one value with a thousand readers would crowd out all others.
constexpr size_t kMostReaders = 3;

/// Something that gets a box. These sort in topological order.
struct Item {
  enum class Sort : uint8_t { Input, Node, Output };
  Sort sort;
  /// A node's id, or else a value's.
  uint32_t id;

  auto operator<=>(const Item&) const = default;
};

using Edge = std::pair<Item, Item>;

std::vector<Edge> edges_at(const Graph& graph, NodeId id, const NodeSet& guilty) {
  using enum Item::Sort;
  const Item self{Node, id};
  std::vector<Edge> edges;
  for (const Operand& operand : graph.node(id).inputs) {
    const Value& value = graph.value(operand.value);
    if (value.known == Known::FromConstants && !holds(guilty, value.producer))
      continue;
    edges.emplace_back(
        value.producer == kNoNode ? Item{Input, operand.value} : Item{Node, value.producer}, self);
  }
  for (const ValueId output : graph.node(id).outputs)
    if (graph.value(output).is_output)
      edges.emplace_back(self, Item{Output, output});
  const NodeSet readers = without(graph.consumers(id), guilty);
  for (const NodeId reader : std::span(readers).first(std::min(readers.size(), kMostReaders)))
    edges.emplace_back(self, Item{Node, reader});
  return edges;
}

Sketch::Box box_of(const Graph& graph, Item item, const NodeSet& guilty) {
  if (item.sort == Item::Sort::Node)
    return {graph.node(item.id).name, graph.node(item.id).op, holds(guilty, item.id)};
  return {graph.value(item.id).name, item.sort == Item::Sort::Input ? "input" : "output"};
}

} // namespace

Sketch sketch_of(const Graph& graph, const NodeSet& guilty) {
  const auto shown = std::span(guilty).first(std::min(guilty.size(), kMostGuilty));
  std::map<Item, size_t> positions;
  for (const NodeId id : shown)
    positions.try_emplace({Item::Sort::Node, id});

  std::set<Edge> edges;
  for (const NodeId id : shown)
    for (const auto& [from, to] : edges_at(graph, id, guilty))
      if (positions.size() < shown.size() + kMostNeighbours ||
          (positions.contains(from) && positions.contains(to))) {
        positions.try_emplace(from);
        positions.try_emplace(to);
        edges.emplace(from, to);
      }

  Sketch sketch;
  for (auto& [item, position] : positions) {
    position = sketch.boxes.size();
    sketch.boxes.push_back(box_of(graph, item, guilty));
  }
  for (const auto& [from, to] : edges)
    sketch.edges.emplace_back(positions.at(from), positions.at(to));
  return sketch;
}

} // namespace culpa
