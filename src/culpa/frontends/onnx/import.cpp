#include "culpa/frontends/onnx/import.h"

#include <algorithm>
#include <queue>
#include <unordered_set>

#include "culpa/frontends/onnx/input_roles.h"
#include "culpa/support/error.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/storage.h"

namespace culpa::onnx {
namespace {

std::optional<Tensor> constant_of(const NodeProto& node, const TensorReader& reader) {
  if (node.attributes.empty())
    return std::nullopt;
  const AttributeProto& value = node.attributes.front();
  const auto shape = [&](size_t count) {
    return value.is_list ? Shape{static_cast<int64_t>(count)} : Shape{};
  };
  if (!value.tensors.empty())
    return reader.read(value.tensors.front());
  if (!value.floats.empty() && (value.is_list || value.floats.size() == 1))
    return make_tensor(DType::Float32, shape(value.floats.size()), value.floats);
  if (value.integers.empty() || (!value.is_list && value.integers.size() > 1))
    return std::nullopt;
  Tensor tensor(DType::Int64, shape(value.integers.size()));
  store(tensor, 0, value.integers);
  return tensor;
}

/// A node that waits on itself, found by walking back from one that could not be placed.
const Node& node_on_cycle(const std::vector<Node>& nodes, const std::vector<NodeId>& producers,
                          const std::vector<size_t>& waiting) {
  NodeId at =
      std::ranges::find_if(waiting, [](size_t count) { return count > 0; }) - waiting.begin();
  for (size_t step = 0; step < nodes.size(); ++step) {
    const auto blocked = std::ranges::find_if(nodes[at].inputs, [&](const Operand& operand) {
      return producers[operand.value] != kNoNode && waiting[producers[operand.value]] > 0;
    });
    at = producers[blocked->value];
  }
  return nodes[at];
}

/// Keeps the file's order where that is already topological.
std::vector<Node> sort_topologically(std::vector<Node> nodes, size_t value_count) {
  std::vector<NodeId> producers(value_count, kNoNode);
  for (NodeId id = 0; id < nodes.size(); ++id)
    for (const ValueId output : nodes[id].outputs)
      producers[output] = id;

  std::vector<size_t> waiting(nodes.size());
  std::vector<std::vector<NodeId>> waiters(nodes.size());
  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
  for (NodeId id = 0; id < nodes.size(); ++id) {
    for (const Operand& operand : nodes[id].inputs)
      if (const NodeId producer = producers[operand.value]; producer != kNoNode) {
        ++waiting[id];
        waiters[producer].push_back(id);
      }
    if (waiting[id] == 0)
      ready.push(id);
  }

  std::vector<Node> sorted;
  while (!ready.empty()) {
    const NodeId id = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[id]));
    for (const NodeId waiter : waiters[id])
      if (--waiting[waiter] == 0)
        ready.push(waiter);
  }
  if (sorted.size() < nodes.size())
    throw Error("the graph has a cycle: node '{}' depends on its own result; expected an acyclic "
                "graph",
                node_on_cycle(nodes, producers, waiting).name);
  return sorted;
}

Input declared_input(ValueId id, const ValueInfoProto& info) {
  Input input{.value = id,
              .dtype = *info.dtype,
              .shape = info.shape,
              .container = info.container,
              .key_dtype = info.key_dtype.value_or(DType::String),
              .is_optional = info.is_optional};
  if (info.container == Container::Sequence && input.shape)
    input.shape->insert(input.shape->begin(), Dimension());
  return input;
}

class Importer {
public:
  Importer(Imported& model, const Strings& fed)
      : model_(model), proto_(model.proto.graph), effects_(model.proto),
        fed_(fed.begin(), fed.end()) {}

  Graph run() {
    for (const std::string_view tensor : proto_.initializers)
      define_constant(tensor_name(tensor), model_.tensors.read(tensor)).initializer = tensor;
    for (const std::string_view tensor : proto_.sparse_initializers)
      define_constant(sparse_tensor_name(tensor), {}).sparse_initializer = tensor;
    define_inputs();
    for (const NodeProto& node : proto_.nodes)
      define_results(node);

    std::vector<Node> nodes;
    for (size_t position = 0; position < proto_.nodes.size(); ++position)
      if (!is_constant(proto_.nodes[position]))
        nodes.push_back(make_node(position));
    nodes = sort_topologically(std::move(nodes), values_.size());

    std::vector<ValueId> outputs;
    for (const ValueInfoProto& output : proto_.outputs) {
      outputs.push_back(find(output.name, "the graph's output list"));
      model_.sources[outputs.back()].output = &output;
    }
    for (const ValueInfoProto& info : proto_.value_infos)
      if (const auto found = model_.ids.find(info.name); found != model_.ids.end())
        model_.sources[found->second].info = &info;

    model_.graph = Graph(nodes, values_, inputs_, outputs);
    for (Input& input : inputs_)
      describe_role(model_, input);
    return {std::move(nodes), std::move(values_), std::move(inputs_), std::move(outputs)};
  }

private:
  static bool is_constant(const NodeProto& node) {
    return node.is("Constant") && node.outputs.size() == 1;
  }

  ValueId define(std::string_view name) {
    if (!model_.ids.emplace(name, values_.size()).second)
      throw Error("the value '{}' is defined twice; expected each to be defined once", name);
    values_.push_back({std::string(name)});
    model_.sources.emplace_back();
    return values_.size() - 1;
  }

  ValueSource& define_constant(std::string_view name, std::optional<Tensor> tensor) {
    const ValueId id = define(name);
    values_[id].is_constant = true;
    if (tensor)
      model_.constants.set(id, std::move(*tensor));
    return model_.sources[id];
  }

  ValueId find(std::string_view name, std::string_view reader) const {
    const auto found = model_.ids.find(name);
    if (found == model_.ids.end())
      throw Error("{} names the value '{}', but no node, input or initializer defines it", reader,
                  name);
    return found->second;
  }

  void define_inputs() {
    for (const ValueInfoProto& input : proto_.inputs) {
      const auto found = model_.ids.find(input.name);
      const bool has_default = found != model_.ids.end() && values_[found->second].is_constant;
      const ValueId id = has_default ? found->second : define(input.name);
      model_.sources[id].input = &input;
      if (has_default && !fed_.contains(input.name))
        continue;
      if (!input.dtype)
        throw Error("input '{}' cannot be fed; expected a tensor in a format that culpa has, or a "
                    "sequence, a map or an optional of such tensors",
                    input.name);
      values_[id].is_constant = false;
      inputs_.push_back(declared_input(id, input));
    }
  }

  void define_results(const NodeProto& node) {
    if (!node.name.empty() && !node_names_.insert(node.name).second)
      model_.has_duplicate_node_names = true;
    if (is_constant(node))
      define_constant(node.outputs[0], constant_of(node, model_.tensors)).constant_node = &node;
    else
      for (const std::string_view output : node.outputs)
        if (!output.empty())
          define(output);
  }

  bool is_known_false(std::string_view name) const {
    const Tensor* flag = model_.find(name, model_.constants);
    return flag && flag->size() == 1 && to_doubles(*flag).front() == 0;
  }

  Node make_node(size_t position) {
    const NodeProto& proto = proto_.nodes[position];
    const Effects effects = effects_.of_node(proto);
    Node node = describe_node(proto, position);
    node.has_body = effects.has_body;
    node.holds_data |= effects.has_body;
    const std::string reader = fmt::format("node '{}'", node.name);
    for (const Read& read : effects.reads)
      node.inputs.push_back({find(read.name, reader), read.use});
    for (const std::string_view output : proto.outputs)
      if (!output.empty())
        node.outputs.push_back(model_.ids.at(output));
    node.is_random =
        effects.may_be_random && !(proto.is("Dropout") && is_known_false(proto.inputs[2]));
    // Missing external data is reported now, and not by a back end in the middle of a hunt.
    for (const std::string_view tensor : effects.tensors)
      model_.tensors.external_data(tensor);
    return node;
  }

  Imported& model_;
  const GraphProto& proto_;
  EffectFinder effects_;
  std::unordered_set<std::string_view> fed_;
  std::unordered_set<std::string_view> node_names_;
  std::vector<Value> values_;
  std::vector<Input> inputs_;
};

} // namespace

Imported::Imported(std::shared_ptr<Storage> mapped, const fs::path& folder, const Strings& fed)
    : file(std::move(mapped)), tensors(file, folder), proto(file->bytes()) {
  // Operator sets follow the graph in the file, so a cut just before them is still valid protobuf.
  if (!proto.has_graph || (proto.ir_version >= 3 && proto.opsets.empty()))
    throw Error("it is cut short or is not an ONNX model: expected a graph and operator sets, but "
                "it has no {}",
                proto.has_graph ? "operator sets" : "graph");
  if (proto.graph.outputs.empty())
    throw Error("the graph has no outputs; expected at least one to compare");
  graph = Importer(*this, fed).run();
}

} // namespace culpa::onnx
