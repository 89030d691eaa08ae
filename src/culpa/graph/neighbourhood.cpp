#include "culpa/graph/neighbourhood.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>
#include <utility>

namespace culpa {
namespace {

constexpr size_t kWindow = 32;
/// Nodes added upstream of each window, for patterns with an operand made far back in the order.
constexpr size_t kFringe = 8;

/// Up to `limit` nodes reached from `start` by way of `next`, nearest first, without `start`.
template <typename Next>
std::vector<NodeId> breadth_first(const NodeSet& start, size_t limit, Next next) {
  std::unordered_set<NodeId> seen(start.begin(), start.end());
  std::vector<NodeId> queue = start;
  for (size_t at = 0; at < queue.size() && queue.size() - start.size() < limit; ++at)
    for (const NodeId neighbour : next(queue[at]))
      if (seen.insert(neighbour).second)
        queue.push_back(neighbour);
  queue.erase(queue.begin(), queue.begin() + start.size());
  queue.resize(std::min(queue.size(), limit));
  return queue;
}

auto producers_within(const Graph& graph, const NodeSet& within) {
  return [&](NodeId node) {
    NodeSet producers = graph.producers(node);
    std::erase_if(producers, [&](NodeId producer) { return !holds(within, producer); });
    return producers;
  };
}

/// A topological order in which short side chains come just before the node that reads them.
/// Exporters often put them far away.
std::vector<NodeId> local_order(const Graph& graph, const NodeSet& nodes) {
  const auto producers = producers_within(graph, nodes);
  std::vector<size_t> depth(graph.nodes().size());
  for (const NodeId node : nodes)
    for (const NodeId producer : producers(node))
      depth[node] = std::max(depth[node], depth[producer] + 1);

  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(graph.nodes().size());
  std::vector<NodeId> order, stack = nodes;
  while (!stack.empty()) {
    const NodeId node = stack.back();
    if (states[node] == State::New) {
      states[node] = State::Open;
      std::vector<NodeId> next = producers(node);
      std::ranges::stable_sort(next, {}, [&](NodeId id) { return depth[id]; });
      stack.insert(stack.end(), next.begin(), next.end());
      continue;
    }
    stack.pop_back();
    if (std::exchange(states[node], State::Done) == State::Open)
      order.push_back(node);
  }
  return order;
}

} // namespace

std::vector<NodeSet> windows(const Graph& graph, const NodeSet& nodes) {
  const std::vector<NodeId> order = local_order(graph, nodes);
  const auto ops_from = [&](size_t start) {
    std::vector<std::string_view> ops;
    for (size_t at = start; at < std::min(start + kWindow, order.size()); ++at)
      ops.push_back(graph.node(order[at]).op);
    return ops;
  };
  // Windows overlap by half, or by more if that makes one repeat another, so that the windows of a
  // repeated layer can share a compile.
  std::set<std::vector<std::string_view>> seen;
  const auto after = [&](size_t start) {
    seen.insert(ops_from(start));
    for (size_t next = start + kWindow / 2; next > start; --next)
      if (seen.contains(ops_from(next)))
        return next;
    return start + kWindow / 2;
  };
  std::vector<NodeSet> found;
  for (size_t start = 0, stop = 0; stop < order.size(); start = after(start)) {
    stop = std::min(start + kWindow, order.size());
    const NodeSet run = make_set({order.begin() + start, order.begin() + stop});
    found.push_back(
        with(run, make_set(breadth_first(run, kFringe, producers_within(graph, nodes)))));
  }
  return found;
}

std::vector<NodeId> by_distance(const Graph& graph, const NodeSet& centre,
                                const NodeSet& candidates) {
  std::vector<NodeId> order = breadth_first(centre, graph.nodes().size(), [&](NodeId node) {
    NodeSet neighbours = with(graph.producers(node), graph.consumers(node));
    std::erase_if(neighbours, [&](NodeId other) { return !holds(candidates, other); });
    return neighbours;
  });
  const NodeSet unreached = without(candidates, with(centre, make_set(order)));
  order.insert(order.end(), unreached.rbegin(), unreached.rend());
  return order;
}

NodeSet ancestors(const Graph& graph, const std::vector<ValueId>& values, const NodeSet& within,
                  size_t limit) {
  std::vector<NodeId> roots;
  for (const ValueId value : values)
    if (holds(within, graph.value(value).producer))
      roots.push_back(graph.value(value).producer);
  const NodeSet start = make_set(std::move(roots));
  return with(start, make_set(breadth_first(start, limit, producers_within(graph, within))));
}

NodeSet cone(const Graph& graph, std::vector<ValueId> values,
             const std::function<bool(const Operand&)>& is_given) {
  std::unordered_set<NodeId> nodes;
  while (!values.empty()) {
    const NodeId producer = graph.value(values.back()).producer;
    values.pop_back();
    if (producer == kNoNode || !nodes.insert(producer).second)
      continue;
    for (const Operand& operand : graph.node(producer).inputs)
      if (!is_given(operand))
        values.push_back(operand.value);
  }
  return make_set({nodes.begin(), nodes.end()});
}

} // namespace culpa
