#include "culpa/hunt/per_node.h"

#include <algorithm>

#include "culpa/hunt/records.h"

namespace culpa {
namespace {

bool was_judged(const Outcome& outcome) { return outcome.passes() || outcome.has_wrong_results(); }

size_t index_of(const NodeSet& nodes, NodeId node) {
  return std::ranges::lower_bound(nodes, node) - nodes.begin();
}

} // namespace

size_t PerNodeResults::judged() const { return std::ranges::count_if(outcomes, was_judged); }

std::vector<Unchecked> PerNodeResults::unchecked(const Graph& graph) const {
  std::vector<Unchecked> found;
  for (size_t k = 0; k < nodes.size(); ++k) {
    const Node& node = graph.node(nodes[k]);
    if (outcomes[k].fails() && outcomes[k].fault)
      found.push_back({node.name, "the target could not run it alone"});
    else if (!was_judged(outcomes[k]))
      found.push_back({node.name, node.is_random ? "it draws random numbers" : outcomes[k].reason});
  }
  return found;
}

std::vector<Finding> PerNodeResults::suspects(const Graph& graph, const NodeSet& guilty,
                                              const std::set<NodeSet>& unconfirmed) const {
  std::vector<Finding> found;
  for (size_t k = 0; k < nodes.size(); ++k) {
    if (outcomes[k].grade < Grade::Suspect || holds(guilty, nodes[k]))
      continue;
    Strings& notes = found.emplace_back(finding_of(graph, cuts[k], outcomes[k])).notes;
    if (!outcomes[k].fails())
      notes.emplace_back("Its error is above that of healthy kernels, but within the limits.");
    else if (unconfirmed.contains(cuts[k].nodes))
      notes.emplace_back("It failed beside other nodes, but was not seen to fail alone.");
    else
      notes.emplace_back("It fails alone, though the whole model does not fail so.");
  }
  return found;
}

PerNodeResults run_nodes_alone(const Prober& prober, const SharedValues& values, NodeSet nodes) {
  prober.context->progress.begin("Running each node alone", 1);
  PerNodeResults made{std::move(nodes)};
  for (const NodeId node : made.nodes)
    made.cuts.push_back(prober.cut({{node}, values}));
  made.outcomes = prober.probe_all(made.cuts);

  // A node that gives no tensor, such as one that builds a sequence, passes with those that read
  // it.
  for (size_t k = 0; k < made.nodes.size(); ++k)
    for (const NodeId other : made.cuts[k].nodes)
      if (made.outcomes[k].passes() && holds(made.nodes, other) &&
          made.cuts[index_of(made.nodes, other)].outputs.empty())
        made.outcomes[index_of(made.nodes, other)] = {};
  return made;
}

NodeSet deterministic(const Graph& graph, NodeSet nodes) {
  std::erase_if(nodes, [&](NodeId node) { return graph.node(node).is_random; });
  return nodes;
}

Cut fully_exposed(const Graph& graph, const SharedValues& values) {
  Piece piece{deterministic(graph, graph.all_nodes()), values};
  piece.exposed = live_results(graph, piece.nodes);
  std::erase_if(piece.exposed, [&](ValueId id) { return !values->find(id); });
  return cut_out(graph, std::move(piece));
}

std::vector<Row> tabulate(const Graph& graph, const PerNodeResults& local,
                          const Outcome& accumulated) {
  std::vector<Row> rows;
  const Row::Measure unmeasured = measure(Grade::Unchecked, {}, 0);
  for (const Node& node : graph.nodes())
    rows.push_back({node.name, node.op, unmeasured, unmeasured});
  for (size_t k = 0; k < local.nodes.size(); ++k) {
    const Outcome& outcome = local.outcomes[k];
    rows[local.nodes[k]].local = measure(outcome.grade, outcome.score, outcome.relative_error);
  }

  std::vector<const Judgement*> worst(rows.size());
  for (const Evidence& evidence : accumulated.evidence)
    if (const Judgement*& kept = worst[graph.value(evidence.value).producer];
        !kept || evidence.judgement.grade > kept->grade)
      kept = &evidence.judgement;
  for (size_t node = 0; node < rows.size(); ++node)
    if (worst[node])
      rows[node].accumulated =
          measure(worst[node]->grade, worst[node]->score, worst[node]->relative_error);
  return rows;
}

} // namespace culpa
