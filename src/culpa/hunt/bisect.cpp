#include "culpa/hunt/bisect.h"

#include <algorithm>
#include <map>
#include <utility>

#include "culpa/graph/neighbourhood.h"
#include "culpa/support/text.h"

namespace culpa {
namespace {

/// Among so few, dropping one at a time is as quick as halving.
constexpr size_t kFew = 6;
/// Rounds in a row that rule out next to nothing show that the failure needs most of the graph.
constexpr int kMostStalls = 3;
constexpr size_t kSurroundings = 16;

class Bisection {
public:
  Bisection(const Graph& graph, const BisectOracle& oracle, size_t most)
      : graph_(graph), oracle_(oracle), most_(most) {}

  /// `guilty_` and `suspects_` together always fail. Each round finds the shortest run of suspects
  /// that does so, convicts its last node, and clears those after it.
  std::optional<NodeSet> run(NodeSet failing) {
    suspects_ = std::move(failing);
    for (int stalls = 0; suspects_.size() > kFew;) {
      const size_t before = suspects_.size();
      suspects_.resize(shortest_failing_run());
      guilty_ = with(guilty_, {suspects_.back()});
      suspects_.pop_back();
      if (suspects_.empty() || fails(0)) {
        suspects_.clear();
        break;
      }
      if (oracle_.proves_flaky(first(suspects_.size())))
        return Bisection(graph_, oracle_, most_).run(first(suspects_.size()));
      stalls = suspects_.size() > most_ && suspects_.size() + 2 >= before ? stalls + 1 : 0;
      if (guilty_.size() >= most_ || stalls >= kMostStalls)
        return std::nullopt;
      suspects_ = by_distance(graph_, guilty_, make_set(suspects_));
    }
    return without_spares(first(suspects_.size()));
  }

private:
  NodeSet first(size_t count) const {
    return with(guilty_, make_set({suspects_.begin(), suspects_.begin() + count}));
  }

  bool fails(const NodeSet& nodes) {
    const auto [known, is_new] = known_.try_emplace(nodes);
    if (is_new)
      known->second = oracle_.fails(nodes);
    return known->second;
  }
  bool fails(size_t count) { return fails(first(count)); }

  size_t shortest_failing_run() {
    size_t passing = 0, failing = suspects_.size();
    // Accomplices are mostly neighbours, which come first once there is a guilty node.
    for (size_t count = 1; !guilty_.empty() && count < failing; count *= 4)
      (fails(count) ? failing : passing) = count;
    while (failing - passing > 1) {
      const size_t middle = (passing + failing) / 2;
      (fails(middle) ? failing : passing) = middle;
    }
    return failing;
  }

  /// Dropping a node exposes values, which can free another that was needed before.
  NodeSet without_spares(NodeSet nodes) {
    for (size_t before = 0; std::exchange(before, nodes.size()) != nodes.size();)
      for (const NodeId node : NodeSet(nodes))
        if (nodes.size() > 1 && fails(without(nodes, {node})))
          nodes = without(nodes, {node});
    return nodes;
  }

  const Graph& graph_;
  const BisectOracle& oracle_;
  size_t most_;
  NodeSet guilty_;
  std::vector<NodeId> suspects_;
  std::map<NodeSet, bool> known_;
};

} // namespace

std::optional<NodeSet> bisect(const Graph& graph, NodeSet failing, const BisectOracle& oracle,
                              size_t most) {
  return Bisection(graph, oracle, most).run(std::move(failing));
}

std::vector<NodeSet> leads_from(const Graph& graph, const NodeSet& within,
                                std::string_view message) {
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

  std::vector<NodeSet> leads = {named, with(named, make_set(around)), by_op};
  std::erase_if(leads, [&](const NodeSet& lead) { return lead.empty() || lead == within; });
  return leads;
}

} // namespace culpa
