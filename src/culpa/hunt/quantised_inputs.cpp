#include "culpa/hunt/quantised_inputs.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "culpa/graph/weights.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/random.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

constexpr int kQuantisedBits = 8;
/// With a gain of 2^(this - bits), the error of quantising scores a quarter of the failing limit.
constexpr int kGainBits = 19;

bool reads_quantised(const Values& values, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](const Operand& operand) {
    const Tensor* tensor = values.find(operand.value);
    return tensor && bit_width(tensor->dtype()) <= kQuantisedBits && tensor->dtype() != DType::Bool;
  });
}

/// Adds the nodes that compute a constant.
void add_makers(const Graph& graph, ValueId constant, NodeSet& nodes) {
  const NodeId producer = graph.value(constant).producer;
  if (producer == kNoNode || holds(nodes, producer))
    return;
  nodes = with(nodes, {producer});
  for (const Operand& operand : graph.node(producer).inputs)
    add_makers(graph, operand.value, nodes);
}

/// The node that makes a product's input from quantised values, if one does.
NodeSet dequantiser_of(const Graph& graph, const Values& values, const Node& product) {
  const NodeId id = graph.value(product.inputs[0].value).producer;
  const bool is_one = id != kNoNode && graph.node(id).arithmetic == Arithmetic::Plain &&
                      reads_quantised(values, graph.node(id));
  return is_one ? NodeSet{id} : NodeSet();
}

int input_bits_of(const Graph& graph, const Cut& cut, NodeId id, const ComparePolicy& policy) {
  const Node& node = graph.node(id);
  const bool rounds_every_value = policy.quantises_values && node.arithmetic != Arithmetic::Copy;
  if (policy.weighted_bits > 0 && (rounds_every_value || applies_weights(graph, *cut.values, id)))
    return policy.weighted_bits;
  const std::optional<NodeSet> product = with_quantised_weights(graph, *cut.values, id);
  if (!product)
    return node.input_bits;
  // If the model's input is quantised and only the cut makes it a float, a back end that quantises
  // it again does so only in the cut.
  const NodeSet missing = without(*product, cut.nodes);
  const bool may_quantise = missing.empty() ? policy.allows_quantised_inputs
                                            : missing == dequantiser_of(graph, *cut.values, node);
  return may_quantise ? kQuantisedBits : node.input_bits;
}

} // namespace

std::optional<NodeSet> with_quantised_weights(const Graph& graph, const Values& values,
                                              NodeId node) {
  const Node& product = graph.node(node);
  if (!product.is_matrix_product || product.inputs.size() < 2)
    return std::nullopt;
  const Tensor* input = values.find(product.inputs[0].value);
  const ValueId weights = product.inputs[1].value;
  if (!input || !can_perturb(input->dtype()) || graph.value(weights).known != Known::FromConstants)
    return std::nullopt;
  NodeSet nodes = {node};
  add_makers(graph, weights, nodes);
  const auto is_quantised = [&](NodeId id) { return reads_quantised(values, graph.node(id)); };
  if (std::ranges::none_of(nodes, is_quantised))
    return std::nullopt;
  return with(nodes, dequantiser_of(graph, values, product));
}

int input_bits(const Graph& graph, const Cut& cut, ValueId value, const ComparePolicy& policy) {
  int fewest = 0;
  for (const NodeId user : graph.value(value).users)
    if (graph.node(user).inputs.front().value == value && holds(cut.nodes, user))
      if (const int bits = input_bits_of(graph, cut, user, policy); bits > 0)
        fewest = fewest == 0 ? bits : std::min(fewest, bits);
  return fewest;
}

bool may_flip_a_step(const Graph& graph, const Cut& cut, ValueId id) {
  const Value& value = graph.value(id);
  const Tensor* tensor = cut.values->find(id);
  return value.is_quantised && tensor && is_integral(tensor->dtype()) &&
         holds(cut.nodes, value.producer) &&
         graph.node(value.producer).arithmetic != Arithmetic::Copy;
}

Tensor flipped_steps(const Graph& graph, const Tensor& value, ValueId id, const RerunPlan& plan) {
  // Kernels take a sigmoid or a tanh from a table, which is good to only about 12 bits.
  constexpr int kTableBits = 12;
  const bool is_from_table =
      graph.node(graph.value(id).producer).arithmetic == Arithmetic::Saturating;
  const int steps =
      is_from_table ? 1 << std::clamp(bit_width(value.dtype()) - kTableBits, 0, 4) : 1;
  Random random(plan.seed << 32 | id);
  std::vector<double> moves(value.size());
  for (double& move : moves)
    move = plan.direction * ((random.bits() & 1) != 0 ? steps : -steps);
  return make_tensor(perturbation_dtype(value.dtype()), value.shape(), moves);
}

Tensor quantisation_noise(const Tensor& value, ValueId id, int bits, DType precision,
                          const RerunPlan& plan) {
  // The step depends on the largest element of a row, or at best on that of a part of it.
  std::vector<double> numbers = to_doubles(value);
  const size_t length = value.rank() == 0 ? 1 : value.shape().back();
  for (size_t first = 0; first < numbers.size(); first += length) {
    const std::span row = std::span(numbers).subspan(first, length);
    std::ranges::fill(row, std::ranges::max(row, {}, [](double x) { return std::abs(x); }));
  }
  return plan.perturbation_for(make_tensor(value.dtype(), value.shape(), numbers), id,
                               coarser(precision, DType::Float32),
                               {.gain = std::ldexp(1.0, kGainBits - bits)});
}

} // namespace culpa
