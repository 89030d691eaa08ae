#include "culpa/frontends/tflite/import.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "culpa/frontends/tflite/ops.h"
#include "culpa/support/error.h"

namespace culpa::tflite {
namespace {

constexpr int kQuantisedInputBits = 8;

bool is_quantised_alike(const Table& a, const Table& b) {
  const Table &ours = a.table(TensorField::Quantisation),
              &theirs = b.table(TensorField::Quantisation);
  return dtype_of(a) == dtype_of(b) &&
         ours.bytes(QuantisationField::Scale) == theirs.bytes(QuantisationField::Scale) &&
         ours.bytes(QuantisationField::ZeroPoint) == theirs.bytes(QuantisationField::ZeroPoint);
}

bool has_scales(const Table& tensor) {
  return !tensor.table(TensorField::Quantisation).bytes(QuantisationField::Scale).empty() ||
         !tensor_references(tensor).empty();
}

class Importer {
public:
  explicit Importer(Imported& model)
      : model_(model), values_(model.subgraph().tables(SubgraphField::Tensors).size()),
        is_defined_(values_.size()) {}

  Graph run() {
    name_values();
    std::vector<Input> inputs;
    for (const int32_t id : model_.subgraph().numbers<int32_t>(SubgraphField::Inputs))
      inputs.push_back(define_input(id));
    const std::unordered_set<int32_t> inner = read_only_by_ops();
    for (size_t k = 0; k < model_.subgraph().tables(SubgraphField::Operators).size(); ++k)
      if (Node node = make_node(k); unpacks_weights(node) && inner.contains(node.outputs.front()))
        model_.unpackings[node.outputs.front()] = {k, first_operand(k)};
      else
        nodes_.push_back(std::move(node));
    std::vector<ValueId> outputs;
    for (const int32_t id : model_.subgraph().numbers<int32_t>(SubgraphField::Outputs))
      outputs.push_back(read(id, "the list of outputs"));
    if (outputs.empty())
      throw Error("the graph has no outputs; expected at least one to compare");
    for (Input& input : inputs)
      input.index_bound = index_bound_of(input.value);
    return {std::move(nodes_), std::move(values_), std::move(inputs), std::move(outputs)};
  }

private:
  /// An input goes by its name in the signature, which is the one that its users know.
  void name_values() {
    for (ValueId id = 0; id < values_.size(); ++id)
      values_[id].name = model_.tensor(id).bytes(TensorField::Name);
    if (model_.signature)
      for (const Table& port : model_.signature->tables(SignatureField::Inputs))
        values_[port.number<uint32_t>(NamedIndexField::Index)].name =
            port.bytes(NamedIndexField::Name);
    std::unordered_set<std::string> taken;
    for (ValueId id = 0; id < values_.size(); ++id)
      for (std::string& name = values_[id].name; name.empty() || !taken.insert(name).second;)
        name += fmt::format("#{}", id);
  }

  void define(ValueId id) {
    if (is_defined_[id])
      throw Error("the tensor '{}' is defined twice; expected each to be defined once",
                  values_[id].name);
    is_defined_[id] = true;
  }

  void define_computed(ValueId id) {
    define(id);
    values_[id].is_quantised = step_of(model_.tensor(id)).has_value();
  }

  Input define_input(ValueId id) {
    const Table& tensor = model_.tensor(id);
    const std::optional<DType> dtype = dtype_of(tensor);
    if (!dtype)
      throw Error("input '{}' cannot be fed; expected a tensor of numbers", values_[id].name);
    define_computed(id);
    const bool is_real = model_.form == Quantised::AsReals && values_[id].is_quantised;
    Input input{
        .value = id, .dtype = is_real ? DType::Float32 : *dtype, .shape = std::vector<Dimension>()};
    const std::vector<int32_t> declared = tensor.numbers<int32_t>(TensorField::ShapeSignature);
    for (size_t axis = 0; const int64_t size : shape_of(tensor)) {
      input.shape->push_back({axis < declared.size() && declared[axis] < 0 ? -1 : size});
      ++axis;
    }
    return input;
  }

  /// A constant is defined when it is first read. A variable starts as zeros, and so counts as one.
  ValueId read(ValueId id, std::string_view reader) {
    if (is_defined_[id])
      return id;
    const Table& tensor = model_.tensor(id);
    const std::string_view data = model_.file->data_of(tensor);
    const bool is_variable = tensor.number<uint8_t>(TensorField::IsVariable) != 0;
    const Shape shape = shape_of(tensor);
    if (data.empty() && !is_variable && element_count(shape) > 0)
      throw Error("{} reads the tensor '{}', which is no input, constant or earlier result", reader,
                  values_[id].name);
    define(id);
    values_[id].is_constant = true;
    const std::optional<DType> dtype = dtype_of(tensor);
    if (!dtype || is_variable || tensor.has(TensorField::Sparsity))
      return id;
    const std::shared_ptr<Storage>& file = model_.file->storage();
    if (data.size() < static_cast<size_t>(element_count(shape) * bit_width(*dtype) + 7) / 8)
      throw Error("it is damaged: the constant '{}' has {} bytes, which is too few for {}",
                  values_[id].name, data.size(), describe(*dtype, shape));
    model_.constants.set(
        id, Tensor(file, data.empty() ? 0 : data.data() - file->bytes().data(), *dtype, shape));
    return id;
  }

  std::unordered_set<int32_t> read_only_by_ops() const {
    std::unordered_set<int32_t> tensors;
    for (const Table& op : model_.subgraph().tables(SubgraphField::Operators))
      for (const int32_t id : op.numbers<int32_t>(OperatorField::Inputs))
        tensors.insert(id);
    for (const int32_t id : model_.subgraph().numbers<int32_t>(SubgraphField::Outputs))
      tensors.erase(id);
    return tensors;
  }

  bool unpacks_weights(const Node& node) const {
    return (node.op == "DEQUANTIZE" || node.op == "DENSIFY") && node.outputs.size() == 1 &&
           model_.op(node.position).numbers<int32_t>(OperatorField::Inputs).size() == 1 &&
           node.inputs.size() == 1 && values_[node.inputs.front().value].is_constant;
  }

  ValueId first_operand(size_t position) const {
    return model_.op(position).numbers<int32_t>(OperatorField::Inputs).front();
  }

  ValueId as_stored(ValueId id) const {
    while (model_.unpackings.contains(id))
      id = model_.unpackings.at(id).operand;
    return id;
  }

  Node make_node(size_t position) {
    const auto id = static_cast<NodeId>(nodes_.size());
    const Table& op = model_.op(position);
    Node node = describe_op(model_.file->code_of(op), op);
    node.position = position;
    std::vector<int32_t> results = op.numbers<int32_t>(OperatorField::Outputs);
    std::erase(results, kNoTensor);
    node.name =
        results.empty() ? fmt::format("{}#{}", node.op, position) : values_[results.front()].name;
    const std::string reader = fmt::format("node '{}'", node.name);
    for (size_t k = 0; const int32_t operand : op.numbers<int32_t>(OperatorField::Inputs)) {
      if (operand != kNoTensor)
        node.inputs.push_back({as_stored(read(operand, reader)), use_of_operand(node.op, k)});
      ++k;
    }
    for (const int32_t result : results) {
      define_computed(result);
      node.outputs.push_back(result);
    }
    if (has_state(node.op))
      if (const NodeId earlier = std::exchange(last_with_state_, id); earlier != kNoNode)
        node.companions.push_back(earlier);
    allow_for_quantisation(node);
    if (node.op.ends_with("_POOL_2D") && !node.inputs.empty())
      keep_with_its_padding(id, node.inputs.front().value);
    return node;
  }

  /// A converter writes a pool's padding as an op of its own, with a value that may be infinite. An
  /// accelerator puts the two together again, and need not be able to run that op alone.
  void keep_with_its_padding(NodeId pool, ValueId input) {
    const auto maker =
        std::ranges::find(nodes_ | std::views::reverse, std::vector{input}, &Node::outputs);
    if (maker != nodes_.rend() && maker->op == "PADV2")
      maker->companions.push_back(pool);
  }

  void allow_for_quantisation(Node& node) const {
    if (node.outputs.empty())
      return;
    const Table& result = model_.tensor(node.outputs.front());
    for (const Operand& operand : node.inputs) {
      const Table& tensor = model_.tensor(operand.value);
      // Scales tell of the user's data.
      node.holds_data |= has_scales(tensor) || has_scales(result);
      if (node.arithmetic == Arithmetic::Copy && has_scales(tensor) &&
          !is_quantised_alike(tensor, result))
        node.arithmetic = Arithmetic::Plain;
    }
    const auto operands = model_.op(node.position).numbers<int32_t>(OperatorField::Inputs);
    if (may_quantise_input(node.op) && operands.size() > 1 && operands[0] != kNoTensor &&
        operands[1] != kNoTensor && dtype_of(model_.tensor(operands[0])) == DType::Float32 &&
        has_scales(model_.tensor(operands[1])))
      node.input_bits = kQuantisedInputBits;
  }

  /// The length of the shortest table that is indexed by the input, or by a copy of it.
  std::optional<int64_t> index_bound_of(ValueId input) const {
    std::unordered_set<ValueId> copies = {input};
    std::optional<int64_t> bound;
    for (const Node& node : nodes_) {
      const auto is_copy = [&](size_t k) {
        return k < node.inputs.size() && copies.contains(node.inputs[k].value);
      };
      if ((node.op == "GATHER" && is_copy(1)) ||
          (node.op == "EMBEDDING_LOOKUP" && is_copy(0) && node.inputs.size() > 1)) {
        const Shape shape = shape_of(model_.tensor(node.inputs[node.op == "GATHER" ? 0 : 1].value));
        const int64_t axis =
            node.op == "GATHER"
                ? model_.op(node.position).table(OperatorField::Options).number<int32_t>(0)
                : 0;
        if (const int64_t place = axis < 0 ? axis + std::ssize(shape) : axis;
            place >= 0 && place < std::ssize(shape))
          bound = std::min(shape[place], bound.value_or(shape[place]));
      } else if ((node.arithmetic == Arithmetic::Copy || node.op == "CAST") && is_copy(0)) {
        copies.insert(node.outputs.begin(), node.outputs.end());
      }
    }
    return bound;
  }

  Imported& model_;
  std::vector<Value> values_;
  std::vector<bool> is_defined_;
  std::vector<Node> nodes_;
  NodeId last_with_state_ = kNoNode;
};

} // namespace

Imported::Imported(std::shared_ptr<const File> of_file, const Table* of_signature,
                   Quantised in_form)
    : file(std::move(of_file)), signature(of_signature),
      subgraph_index(signature ? signature->number<uint32_t>(SignatureField::Subgraph) : 0),
      form(in_form) {
  graph = Importer(*this).run();
}

} // namespace culpa::tflite
