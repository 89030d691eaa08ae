#include "culpa/frontends/onnx/ops.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "culpa/support/append.h"
#include "culpa/support/error.h"
#include "culpa/support/text.h"

namespace culpa::onnx {
namespace {

constexpr int kMaxNesting = 64;
/// A longer value of an attribute is shortened in its description.
constexpr size_t kLongestValue = 120;

/// The operands from `first` to `last`.
struct Operands {
  size_t first;
  size_t last;
};

const std::unordered_map<std::string_view, Operands> kStaticOperands = {
    {"AffineGrid", {1, 1}},
    {"BlackmanWindow", {0, 0}},
    {"CenterCropPad", {1, 1}},
    {"Col2Im", {1, 2}},
    {"ConstantOfShape", {0, 0}},
    {"CumProd", {1, 1}},
    {"CumSum", {1, 1}},
    {"DFT", {1, 2}},
    {"Dropout", {1, 2}},
    {"Expand", {1, 1}},
    {"HammingWindow", {0, 0}},
    {"HannWindow", {0, 0}},
    {"MaxUnpool", {2, 2}},
    {"MelWeightMatrix", {0, 4}},
    {"NonMaxSuppression", {2, 4}},
    {"OneHot", {1, 1}},
    {"Pad", {1, 3}},
    {"Range", {0, 2}},
    {"Reshape", {1, 1}},
    {"Resize", {1, 3}},
    {"Slice", {1, 4}},
    {"Split", {1, 1}},
    {"SplitToSequence", {1, 1}},
    {"Squeeze", {1, 1}},
    {"Tile", {1, 2}},
    {"TopK", {1, 1}},
    {"Trilu", {1, 1}},
    {"Unsqueeze", {1, 1}},
    {"Upsample", {1, 1}},
};

const std::unordered_set<std::string_view> kShapeReaders = {"EyeLike", "RandomNormalLike",
                                                            "RandomUniformLike", "Shape", "Size"};

const std::unordered_set<std::string_view> kCopies = {
    "Abs",
    "CenterCropPad",
    "Clip",
    "Compress",
    "Concat",
    "ConstantOfShape",
    "DepthToSpace",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "GlobalMaxPool",
    "Identity",
    "Max",
    "MaxPool",
    "Min",
    "Neg",
    "OneHot",
    "Pad",
    "ReduceMax",
    "ReduceMin",
    "Relu",
    "Reshape",
    "ReverseSequence",
    "SequenceAt",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Tile",
    "TopK",
    "Transpose",
    "Trilu",
    "Unique",
    "Unsqueeze",
    "Where",
};

const std::unordered_set<std::string_view> kRandom = {"Bernoulli",     "Multinomial",
                                                      "RandomNormal",  "RandomNormalLike",
                                                      "RandomUniform", "RandomUniformLike"};

/// Parts of the names of ops, which also find the fused ops of vendors' domains.
constexpr std::array kSumWords = {"Attention", "AveragePool", "Conv",   "CumSum",
                                  "Einsum",    "Gemm",        "Loss",   "LpPool",
                                  "MatMul",    "Norm",        "Reduce", "Softmax"};
constexpr std::array kLogOfSumWords = {"CrossEntropy", "LogSoftmax", "LogSum"};
constexpr std::array kScalingWords = {"DFT", "DynamicQuantizeLinear", "STFT"};
constexpr std::array kSaturatingWords = {"Celu",     "Elu",   "Erf", "GRU",  "Gelu",
                                         "LSTM",     "Mish",  "RNN", "Selu", "Sigmoid",
                                         "Softplus", "Swish", "Tanh"};

Arithmetic arithmetic_of(const NodeProto& node) {
  const auto is_in_name = [&](std::string_view word) { return contains(node.op, word); };
  if (node.domain.empty() && kCopies.contains(node.op))
    return Arithmetic::Copy;
  if (std::ranges::any_of(kScalingWords, is_in_name))
    return Arithmetic::Scaling;
  if (std::ranges::any_of(kLogOfSumWords, is_in_name))
    return Arithmetic::LogOfSum;
  if (std::ranges::any_of(kSumWords, is_in_name))
    return Arithmetic::Sum;
  return std::ranges::any_of(kSaturatingWords, is_in_name) ? Arithmetic::Saturating
                                                           : Arithmetic::Plain;
}

/// The levels stand for float32, float16, bfloat16 and int8.
int input_bits_of(const NodeProto& node) {
  const int64_t level = node.integer("accuracy_level", 0);
  return level < 2 ? 0 : level == 2 ? 11 : 8;
}

bool is_quantisation(const NodeProto& node) {
  return (node.op == "QuantizeLinear" || node.op == "DequantizeLinear") && node.inputs.size() > 1 &&
         node.outputs.size() == 1 && !node.inputs[0].empty() && !node.inputs[1].empty() &&
         !node.outputs[0].empty();
}

Use use_of_operand(const NodeProto& node, size_t index) {
  if (!node.domain.empty())
    return Use::Data;
  if (kShapeReaders.contains(node.op) || (node.is("CastLike") && index == 1))
    return Use::ShapeOnly;
  if ((node.op.starts_with("Reduce") && index == 1) || (node.is("STFT") && index % 2 == 1))
    return Use::Static;
  const auto found = kStaticOperands.find(node.op);
  const bool is_static =
      found != kStaticOperands.end() && index >= found->second.first && index <= found->second.last;
  return is_static ? Use::Static : Use::Data;
}

/// Dropout counts if it is given a training mode, since that may be true. ONNX Runtime's own ops
/// show that they draw numbers by their names.
bool may_be_random(const NodeProto& node) {
  if (node.is("Dropout"))
    return node.inputs.size() > 2 && !node.inputs[2].empty();
  if (node.domain == "com.microsoft")
    return contains(node.op, "Dropout") || node.op == "Sampling";
  return node.domain.empty() && kRandom.contains(node.op);
}

/// ONNX does define how ArgMax, ArgMin and TopK break ties.
std::optional<Latitude> latitude_of(const NodeProto& node) {
  using enum Latitude::Kind;
  if (node.is("TopK") && node.integer("sorted", 1) == 0)
    return Latitude{Order, {node.integer("axis", -1)}};
  if (const AttributeProto* reduction = node.attribute("reduction");
      reduction && reduction->strings != Views{"none"})
    return std::nullopt;
  if (node.is("Scatter") || node.is("ScatterElements"))
    return Latitude{ScatterElements, {node.integer("axis", 0)}};
  return node.is("ScatterND") ? std::optional(Latitude{ScatterCoordinates}) : std::nullopt;
}

void absorb(Effects& outer, const Effects& inner) {
  outer.may_be_random |= inner.may_be_random;
  outer.functions.insert(inner.functions.begin(), inner.functions.end());
  append(outer.reads, inner.reads);
  append(outer.tensors, inner.tensors);
}

Use use_within(const Effects& body, std::string_view name) {
  const auto is_static = [&](const Read& read) {
    return read.name == name && read.use == Use::Static;
  };
  return std::ranges::any_of(body.reads, is_static) ? Use::Static : Use::Data;
}

Strings items_of(const AttributeProto& attribute) {
  Strings items;
  for (const int64_t number : attribute.integers)
    items.push_back(std::to_string(number));
  for (const double number : attribute.floats)
    items.push_back(fmt::format("{}", static_cast<float>(number)));
  items.insert(items.end(), attribute.strings.begin(), attribute.strings.end());
  items.insert(items.end(), attribute.tensors.size(), "<tensor>");
  items.insert(items.end(), attribute.graphs.size(), "<graph>");
  return items;
}

} // namespace

Node describe_node(const NodeProto& proto, size_t position) {
  Node node{.name = proto.name.empty() ? fmt::format("{}#{}", proto.op, position)
                                       : std::string(proto.name),
            .op = std::string(proto.op),
            .arithmetic = arithmetic_of(proto),
            .is_matrix_product = contains(proto.op, "MatMul") || contains(proto.op, "Gemm"),
            .input_bits = input_bits_of(proto),
            .is_quantisation = is_quantisation(proto),
            .position = position,
            .latitude = latitude_of(proto)};
  Strings described;
  for (const AttributeProto& attribute : proto.attributes) {
    const Strings items = items_of(attribute);
    const std::string full = join(items), value = shorten(full, kLongestValue);
    const bool is_list = attribute.is_list || items.empty();
    described.push_back(fmt::format("{}={}", attribute.name, is_list ? "[" + value + "]" : value));
    node.holds_data |=
        !attribute.tensors.empty() || !attribute.graphs.empty() || full.size() > kLongestValue;
  }
  node.attributes = join(described);
  // The tensor of ConstantOfShape is only the one number to fill with.
  node.holds_data &= !proto.is("ConstantOfShape");
  return node;
}

Effects EffectFinder::of_node(const NodeProto& node, int depth) {
  if (depth > kMaxNesting)
    throw Error("subgraphs and function calls nest more than {} deep at a node of type {}",
                kMaxNesting, node.op);
  const FunctionProto* function = model_.function_of(node);
  const Effects* callee = function ? &of_function(*function, depth + 1) : nullptr;

  Effects effects{.may_be_random = may_be_random(node), .has_body = callee != nullptr};
  for (size_t k = 0; k < node.inputs.size(); ++k) {
    const bool is_bound = callee && k < function->inputs.size();
    if (!node.inputs[k].empty())
      effects.reads.push_back({node.inputs[k], is_bound ? use_within(*callee, function->inputs[k])
                                                        : use_of_operand(node, k)});
  }
  if (callee) {
    effects.may_be_random |= callee->may_be_random;
    effects.functions = callee->functions;
  }
  for (const AttributeProto& attribute : node.attributes) {
    append(effects.tensors, attribute.tensors);
    for (const std::string_view graph : attribute.graphs) {
      effects.has_body = true;
      absorb(effects, of_subgraph(GraphProto(graph), depth + 1));
    }
  }
  return effects;
}

Effects EffectFinder::of_subgraph(const GraphProto& graph, int depth) {
  std::unordered_set<std::string_view> defined;
  for (const ValueInfoProto& input : graph.inputs)
    defined.insert(input.name);
  for (const std::string_view tensor : graph.initializers)
    defined.insert(tensor_name(tensor));
  for (const std::string_view tensor : graph.sparse_initializers)
    defined.insert(sparse_tensor_name(tensor));
  for (const NodeProto& node : graph.nodes)
    defined.insert(node.outputs.begin(), node.outputs.end());

  Effects effects = of_nodes(graph.nodes, depth);
  for (const ValueInfoProto& output : graph.outputs)
    effects.reads.push_back({output.name});
  std::erase_if(effects.reads, [&](const Read& read) { return defined.contains(read.name); });
  append(effects.tensors, graph.initializers);
  return effects;
}

const Effects& EffectFinder::of_function(const FunctionProto& function, int depth) {
  if (const auto found = functions_.find(&function); found != functions_.end())
    return found->second;
  Effects effects = of_nodes(function.nodes, depth);
  effects.functions.insert(&function);
  return functions_[&function] = std::move(effects);
}

Effects EffectFinder::of_nodes(const std::vector<NodeProto>& nodes, int depth) {
  Effects effects;
  for (const NodeProto& node : nodes)
    absorb(effects, of_node(node, depth));
  return effects;
}

} // namespace culpa::onnx
