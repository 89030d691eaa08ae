#include "culpa/frontends/onnx/messages.h"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "culpa/frontends/onnx/tensor_proto.h"
#include "culpa/support/limits.h"
#include "culpa/support/text.h"

namespace culpa::onnx {
namespace {

std::string_view normal_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

void append_floats(const Field& field, std::vector<double>& floats) {
  const std::string_view bytes = field.fixed_bytes();
  for (size_t at = 0; at + sizeof(float) <= bytes.size(); at += sizeof(float)) {
    float number = 0;
    std::memcpy(&number, bytes.data() + at, sizeof(float));
    floats.push_back(number);
  }
}

/// Counts a list before anything is built from it, since an entry of two bytes takes hundreds.
void limit_entries(std::string_view message, std::initializer_list<uint32_t> tags,
                   std::string_view what) {
  for (const uint32_t tag : tags) {
    uint64_t count = 0;
    if (message.size() > kMaxEntries)
      for_each_field(message, [&](const Field& field) {
        require_at_most(count += field.tag() == tag, kMaxEntries, what);
      });
  }
}

std::vector<Dimension> read_shape(std::string_view shape) {
  std::vector<Dimension> dimensions;
  for_each_field(shape, [&](const Field& entry) {
    if (entry.tag() != ShapeTag::Dimension)
      return;
    Dimension& dimension = dimensions.emplace_back();
    require_at_most(dimensions.size(), kMaxRank, "axes in a shape");
    for_each_field(entry.bytes(), [&](const Field& field) {
      if (field.tag() == DimensionTag::Size)
        dimension.size = field.integer();
      else if (field.tag() == DimensionTag::Symbol)
        dimension.symbol = field.bytes();
    });
  });
  return dimensions;
}

constexpr size_t kLongestValue = 120;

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

std::string describe_value(const AttributeProto& attribute) {
  const Strings items = items_of(attribute);
  const std::string text = shorten(join(items), kLongestValue);
  return attribute.is_list || items.empty() ? fmt::format("[{}]", text) : text;
}

} // namespace

AttributeProto::AttributeProto(std::string_view message) : bytes(message) {
  for_each_field(message, [&](const Field& field) {
    is_list |= field.tag() >= AttributeTag::Floats && field.tag() <= AttributeTag::Graphs;
    switch (field.tag()) {
    case AttributeTag::Name:
      name = field.bytes();
      break;
    case AttributeTag::Reference:
      reference = field.bytes();
      break;
    case AttributeTag::Int:
    case AttributeTag::Ints:
      return field.append_to(integers);
    case AttributeTag::Float:
    case AttributeTag::Floats:
      return append_floats(field, floats);
    case AttributeTag::String:
    case AttributeTag::Strings:
      return strings.push_back(field.bytes());
    case AttributeTag::Tensor:
    case AttributeTag::Tensors:
      return tensors.push_back(field.bytes());
    case AttributeTag::Graph:
    case AttributeTag::Graphs:
      return graphs.push_back(field.bytes());
    default:
      break;
    }
  });
}

NodeProto::NodeProto(std::string_view message) : bytes(message) {
  limit_entries(message, {NodeTag::Input, NodeTag::Output, NodeTag::Attribute},
                "operands, results or attributes of a node");
  for_each_field(message, [&](const Field& field) {
    if (field.tag() == NodeTag::Input)
      inputs.push_back(field.bytes());
    else if (field.tag() == NodeTag::Output)
      outputs.push_back(field.bytes());
    else if (field.tag() == NodeTag::Name)
      name = field.bytes();
    else if (field.tag() == NodeTag::Op)
      op = field.bytes();
    else if (field.tag() == NodeTag::Domain)
      domain = normal_domain(field.bytes());
    else if (field.tag() == NodeTag::Overload)
      overload = field.bytes();
    else if (field.tag() == NodeTag::Attribute)
      attributes.emplace_back(field.bytes());
  });
}

const AttributeProto* NodeProto::attribute(std::string_view wanted) const {
  const auto found = std::ranges::find(attributes, wanted, &AttributeProto::name);
  return found == attributes.end() ? nullptr : &*found;
}

int64_t NodeProto::integer(std::string_view attribute_name, int64_t fallback) const {
  const AttributeProto* found = attribute(attribute_name);
  return found && !found->integers.empty() ? found->integers.front() : fallback;
}

ValueInfoProto::ValueInfoProto(std::string_view message)
    : bytes(message), name(bytes_field(message, ValueInfoTag::Name)) {
  const std::string_view type = bytes_field(message, ValueInfoTag::Type);
  for_each_field(bytes_field(type, TypeTag::Tensor), [&](const Field& field) {
    if (field.tag() == TensorTypeTag::Element)
      dtype = dtype_of(field.integer());
    else if (field.tag() == TensorTypeTag::Shape)
      shape = read_shape(field.bytes());
  });
}

GraphProto::GraphProto(std::string_view message) {
  limit_entries(message, {GraphTag::Node}, "nodes in a graph");
  limit_entries(message,
                {GraphTag::Initializer, GraphTag::Input, GraphTag::Output, GraphTag::ValueInfo},
                "weights, inputs, outputs or shapes in a graph");
  for_each_field(message, [&](const Field& field) {
    if (field.tag() == GraphTag::Node)
      nodes.emplace_back(field.bytes());
    else if (field.tag() == GraphTag::Name)
      name = field.bytes();
    else if (field.tag() == GraphTag::Initializer)
      initializers.push_back(field.bytes());
    else if (field.tag() == GraphTag::SparseInitializer)
      sparse_initializers.push_back(field.bytes());
    else if (field.tag() == GraphTag::Input)
      inputs.emplace_back(field.bytes());
    else if (field.tag() == GraphTag::Output)
      outputs.emplace_back(field.bytes());
    else if (field.tag() == GraphTag::ValueInfo)
      value_infos.emplace_back(field.bytes());
  });
}

FunctionProto::FunctionProto(std::string_view message) : bytes(message) {
  limit_entries(message, {FunctionTag::Node, FunctionTag::Default},
                "nodes or attributes in a function");
  for_each_field(message, [&](const Field& field) {
    if (field.tag() == FunctionTag::Name)
      name = field.bytes();
    else if (field.tag() == FunctionTag::Domain)
      domain = normal_domain(field.bytes());
    else if (field.tag() == FunctionTag::Overload)
      overload = field.bytes();
    else if (field.tag() == FunctionTag::Input)
      inputs.push_back(field.bytes());
    else if (field.tag() == FunctionTag::Output)
      outputs.push_back(field.bytes());
    else if (field.tag() == FunctionTag::Opset)
      opsets.push_back(field.bytes());
    else if (field.tag() == FunctionTag::Node)
      nodes.emplace_back(field.bytes());
    else if (field.tag() == FunctionTag::Default)
      defaults.emplace_back(field.bytes());
  });
}

ModelProto::ModelProto(std::string_view message) {
  limit_entries(message, {ModelTag::Function}, "functions");
  for_each_field(message, [&](const Field& field) {
    if (field.tag() == ModelTag::IrVersion)
      ir_version = field.integer();
    else if (field.tag() == ModelTag::Opset)
      opsets.push_back(field.bytes());
    else if (field.tag() == ModelTag::Metadata)
      metadata.push_back(field.bytes());
    else if (field.tag() == ModelTag::Function)
      functions.emplace_back(field.bytes());
    else if (field.tag() == ModelTag::Graph) {
      has_graph = true;
      graph = GraphProto(field.bytes());
    }
  });
}

const FunctionProto* ModelProto::function_of(const NodeProto& node) const {
  const auto found = std::ranges::find_if(functions, [&](const FunctionProto& function) {
    return function.name == node.op && function.domain == node.domain &&
           function.overload == node.overload;
  });
  return found == functions.end() ? nullptr : &*found;
}

std::string_view tensor_name(std::string_view tensor) {
  return bytes_field(tensor, TensorTag::Name);
}

std::string_view sparse_tensor_name(std::string_view sparse_tensor) {
  return tensor_name(bytes_field(sparse_tensor, SparseTag::Values));
}

std::string_view opset_domain(std::string_view opset) {
  return normal_domain(bytes_field(opset, OpsetTag::Domain));
}

Message make_node(std::string_view op, std::initializer_list<std::string_view> inputs,
                  std::string_view output) {
  Message node;
  for (const std::string_view input : inputs)
    node.add(NodeTag::Input, input);
  return node.add(NodeTag::Output, output).add(NodeTag::Op, op);
}

Message make_value_info(std::string_view name, DType dtype, const std::vector<Dimension>& shape) {
  Message dimensions;
  for (const Dimension& dimension : shape) {
    Message entry;
    if (dimension.size >= 0)
      entry.add(DimensionTag::Size, dimension.size);
    else if (!dimension.symbol.empty())
      entry.add(DimensionTag::Symbol, dimension.symbol);
    dimensions.add(ShapeTag::Dimension, entry);
  }
  Message tensor;
  tensor.add(TensorTypeTag::Element, code_of(dtype)).add(TensorTypeTag::Shape, dimensions);
  return Message()
      .add(ValueInfoTag::Name, name)
      .add(ValueInfoTag::Type, Message().add(TypeTag::Tensor, tensor));
}

std::string describe(const std::vector<AttributeProto>& attributes) {
  Strings items;
  for (const AttributeProto& attribute : attributes)
    items.push_back(fmt::format("{}={}", attribute.name, describe_value(attribute)));
  return join(items);
}

bool is_described_in_full(const AttributeProto& attribute) {
  return attribute.tensors.empty() && attribute.graphs.empty() &&
         join(items_of(attribute)).size() <= kLongestValue;
}

} // namespace culpa::onnx
