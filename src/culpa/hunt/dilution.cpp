#include "culpa/hunt/dilution.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "culpa/hunt/judge_outputs.h"
#include "culpa/numerics/blocks.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/machine.h"
#include "culpa/support/parallel.h"
#include "culpa/support/random.h"

namespace culpa {
namespace {

/// A relative RMS error. Approximations that back ends make on purpose stay below it.
constexpr double kGrossError = 0.02;
/// A gross error that keeps this share of its weight still costs float32 half of its digits.
constexpr double kLeastWeight = 0.02;

/// A node, and one of its operands.
using Edge = std::pair<NodeId, ValueId>;

/// Whether it is a float that several nodes have made, so that a faulty fusion could end in it.
bool may_end_a_fusion(const Graph& graph, const Values& values, ValueId id) {
  const Value& value = graph.value(id);
  const Tensor* tensor = values.find(id);
  return tensor && is_float(tensor->dtype()) && value.known == Known::AtRunTime &&
         value.producer != kNoNode && !graph.producers(value.producer).empty();
}

/// The edges on which an error could lose weight.
std::vector<Edge> lossy_edges(const Graph& graph, const Values& values, const NodeSet& nodes) {
  std::vector<Edge> edges;
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    const bool only_moves_it = node.arithmetic == Arithmetic::Copy &&
                               std::ranges::count(node.inputs, Use::Data, &Operand::use) == 1;
    for (const Operand& operand : node.inputs)
      if (!only_moves_it && operand.use == Use::Data &&
          may_end_a_fusion(graph, values, operand.value))
        edges.emplace_back(id, operand.value);
  }
  return edges;
}

/// Each element is too large or too small by a gross error, at random.
Tensor spoilt(const Tensor& value, Random random) {
  Tensor result(value.dtype(), value.shape());
  for_each_block(value, [&](Block block) {
    Block::Buffer numbers = block.read(value);
    for (size_t i = 0; i < block.size; ++i)
      numbers[i] *= 1 + kGrossError - 2 * kGrossError * static_cast<int>(random.bits() % 2);
    block.write(result, numbers);
  });
  return result;
}

/// A cut of one node, with a gross error in one operand and with the results that it had before.
void spoil(Cut& cut, ValueId operand) {
  const auto own = std::make_shared<Values>();
  for (const std::vector<ValueId>& ids : {cut.inputs, cut.constants, cut.outputs})
    for (const ValueId id : ids)
      if (const Tensor* tensor = cut.values->find(id))
        own->set(id, *tensor);
  own->set(operand, spoilt(cut.values->at(operand), Random(operand)));
  cut.values = own;
}

/// The share of a gross error that shows in the results of a spoilt cut; all of it, if that cannot
/// be told.
double share_in(const Cut& cut, const std::optional<Results>& results) {
  std::optional<double> largest;
  for (size_t k = 0; results && k < results->size(); ++k)
    if (const Tensor* expected = cut.values->find(cut.outputs[k]); expected && (*results)[k])
      largest = std::max(largest.value_or(0), relative_error(*(*results)[k], *expected));
  return largest ? std::min(1.0, *largest / kGrossError) : 1;
}

/// For each edge, the share of a relative error that comes out of the node, on the reference.
std::map<Edge, double> measure_shares(const Prober& prober, const SharedValues& values,
                                      const std::vector<Edge>& edges) {
  const size_t batch_bytes = prober.context->batch_bytes();
  std::map<Edge, double> shares;
  for (std::span rest = edges; !rest.empty();) {
    // The spoilt operands are held in memory, so only one batch of them is made at a time.
    std::vector<Cut> cuts;
    for (size_t bytes = 0; cuts.size() < rest.size() && bytes < batch_bytes;) {
      cuts.push_back(prober.cut({{rest[cuts.size()].first}, values}));
      bytes += footprint(prober.graph(), cuts.back());
    }
    parallel_for(cuts.size(), usable_cpus(), [&](size_t k) { spoil(cuts[k], rest[k].second); });
    const std::vector<std::optional<Results>> results =
        prober.reference->run_side_by_side(*prober.model, cuts, batch_bytes);
    std::vector<double> found(cuts.size());
    parallel_for(cuts.size(), usable_cpus(),
                 [&](size_t k) { found[k] = share_in(cuts[k], results[k]); });
    for (size_t k = 0; k < cuts.size(); ++k)
      shares[rest[k]] = found[k];
    rest = rest.subspan(cuts.size());
  }
  return shares;
}

/// Whether the reference too gets right outputs from the wrong values of `exposed`. If not, the
/// target cannot have used those values, and only exposing them made them wrong.
bool would_be_diluted(const Prober& prober, const Cut& whole, const Outcome& exposed) {
  const Graph& graph = prober.graph();
  const auto values = std::make_shared<Values>(*whole.values);
  NodeSet producers;
  for (const Evidence& each : exposed.evidence)
    if (each.judgement.grade == Grade::Fail && each.judgement.flaw != Flaw::Type) {
      values->set(each.value, *each.actual);
      producers.push_back(graph.value(each.value).producer);
    }
  const std::optional<Cut> rest = prober.reference->recompute(
      *prober.model, cut_out(graph, {without(whole.nodes, make_set(producers)), values}));
  if (!rest)
    return false;
  Results results;
  for (const ValueId id : whole.outputs) {
    const Tensor* tensor = rest->values->find(id) ? rest->values->find(id) : values->find(id);
    results.push_back(tensor ? std::optional(*tensor) : std::nullopt);
  }
  return judge_outputs(*prober.model, *prober.reference, prober.policy, {&whole, 1}, {&results, 1})
      .front()
      .is_clearly_right;
}

} // namespace

std::vector<ValueId> gross_errors(const Graph& graph, const Outcome& outcome) {
  if (outcome.flaw != Flaw::Value || !(outcome.relative_error >= kGrossError))
    return {};
  // Back ends may clamp sizes and bounds, such as the end of a slice, that mean "no limit".
  std::vector<ValueId> gross = outcome.wrong;
  std::erase_if(gross, [&](ValueId id) { return graph.value(id).known != Known::AtRunTime; });
  return gross;
}

Cut also_giving(Cut cut, const std::vector<ValueId>& values) {
  for (const ValueId id : values)
    if (std::ranges::count(cut.outputs, id) == 0)
      cut.outputs.push_back(id);
  return cut;
}

bool is_diluted(const Prober& prober, const Cut& whole, const std::vector<ValueId>& values) {
  if (values.empty())
    return false;
  // If the model's own outputs now fail too, then exposing has made the bug, by undoing a fusion.
  const Outcome outcome = prober.fresh().probe(also_giving(whole, values));
  return outcome.has_wrong_results() &&
         without(make_set(outcome.wrong), make_set(values)).empty() &&
         would_be_diluted(prober, whole, outcome);
}

void mark_as_diluted(Case& culprit) {
  culprit.site.exposed = culprit.site.gross;
  culprit.finding.notes.emplace_back(
      "It is wrong inside the whole model too, but on these inputs later nodes dilute its error, "
      "so that the model's outputs do not show it.");
}

std::vector<ValueId> swamped_values(const Prober& prober, const SharedValues& values,
                                    const NodeSet& nodes) {
  const Graph& graph = prober.graph();
  const std::map<Edge, double> shares =
      measure_shares(prober, values, lossy_edges(graph, *values, nodes));
  // For each result, the least weight in it of any error that was made since the last swamping.
  std::unordered_map<ValueId, double> weights;
  std::vector<ValueId> swamped;
  for (const NodeId id : nodes) {
    double least = 1;
    for (const Operand& operand : graph.node(id).inputs) {
      if (!weights.contains(operand.value) || operand.use != Use::Data)
        continue;
      const auto share = shares.find({id, operand.value});
      const double weight = weights[operand.value] * (share == shares.end() ? 1 : share->second);
      if (weight < kLeastWeight)
        swamped.push_back(operand.value);
      else
        least = std::min(least, weight);
    }
    for (const ValueId output : graph.node(id).outputs)
      weights[output] = least;
  }
  return make_set(std::move(swamped));
}

} // namespace culpa
