#include "culpa/frontends/onnx/messages.h"

#include <algorithm>
#include <cstring>

#include "culpa/frontends/onnx/tensor_proto.h"
#include "culpa/support/limits.h"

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
    if (!entry.is(ShapeTag::Dimension))
      return;
    Dimension& dimension = dimensions.emplace_back();
    require_at_most(dimensions.size(), kMaxRank, "axes in a shape");
    for_each_field(entry.bytes(), [&](const Field& field) {
      if (field.is(DimensionTag::Size))
        dimension.size = field.integer();
      else if (field.is(DimensionTag::Symbol))
        dimension.symbol = field.bytes();
    });
  });
  return dimensions;
}

} // namespace

AttributeProto::AttributeProto(std::string_view message) : bytes(message) {
  for_each_field(message, [&](const Field& field) {
    is_list |= field.tag() >= AttributeTag::Floats && field.tag() <= AttributeTag::Graphs;
    field.read(AttributeTag::Name, name);
    field.read(AttributeTag::Reference, reference);
    if (field.is(AttributeTag::Int, AttributeTag::Ints))
      field.append_to(integers);
    else if (field.is(AttributeTag::Float, AttributeTag::Floats))
      append_floats(field, floats);
    else if (field.is(AttributeTag::String, AttributeTag::Strings))
      strings.push_back(field.bytes());
    else if (field.is(AttributeTag::Tensor, AttributeTag::Tensors))
      tensors.push_back(field.bytes());
    else if (field.is(AttributeTag::Graph, AttributeTag::Graphs))
      graphs.push_back(field.bytes());
  });
}

NodeProto::NodeProto(std::string_view message) : bytes(message) {
  limit_entries(message, {NodeTag::Input, NodeTag::Output, NodeTag::Attribute},
                "operands, results or attributes of a node");
  for_each_field(message, [&](const Field& field) {
    field.read(NodeTag::Input, inputs);
    field.read(NodeTag::Output, outputs);
    field.read(NodeTag::Name, name);
    field.read(NodeTag::Op, op);
    field.read(NodeTag::Domain, domain);
    field.read(NodeTag::Overload, overload);
    field.read(NodeTag::Attribute, attributes);
  });
  domain = normal_domain(domain);
}

const AttributeProto* NodeProto::attribute(std::string_view wanted) const {
  const auto found = std::ranges::find(attributes, wanted, &AttributeProto::name);
  return found == attributes.end() ? nullptr : &*found;
}

int64_t NodeProto::integer(std::string_view attribute_name, int64_t fallback, size_t index) const {
  const AttributeProto* found = attribute(attribute_name);
  return found && index < found->integers.size() ? found->integers[index] : fallback;
}

ValueInfoProto::ValueInfoProto(std::string_view message)
    : bytes(message), name(bytes_field(message, ValueInfoTag::Name)) {
  std::string_view type = bytes_field(message, ValueInfoTag::Type);
  if (const std::string_view optional = bytes_field(type, TypeTag::Optional); !optional.empty()) {
    is_optional = true;
    type = bytes_field(optional, HolderTypeTag::Item);
  }
  if (const std::string_view sequence = bytes_field(type, TypeTag::Sequence); !sequence.empty()) {
    container = Container::Sequence;
    type = bytes_field(sequence, HolderTypeTag::Item);
  } else if (const std::string_view map = bytes_field(type, TypeTag::Map); !map.empty()) {
    container = Container::Map;
    for_each_field(map, [&](const Field& field) {
      if (field.is(MapTypeTag::Key))
        key_dtype = dtype_of(field.integer());
    });
    type = bytes_field(map, MapTypeTag::Value);
  }
  for_each_field(bytes_field(type, TypeTag::Tensor), [&](const Field& field) {
    if (field.is(TensorTypeTag::Element))
      dtype = dtype_of(field.integer());
    else if (field.is(TensorTypeTag::Shape))
      shape = read_shape(field.bytes());
  });
}

GraphProto::GraphProto(std::string_view message) {
  limit_entries(message, {GraphTag::Node}, "nodes in a graph");
  limit_entries(message,
                {GraphTag::Initializer, GraphTag::Input, GraphTag::Output, GraphTag::ValueInfo},
                "weights, inputs, outputs or shapes in a graph");
  for_each_field(message, [&](const Field& field) {
    field.read(GraphTag::Node, nodes);
    field.read(GraphTag::Name, name);
    field.read(GraphTag::Initializer, initializers);
    field.read(GraphTag::SparseInitializer, sparse_initializers);
    field.read(GraphTag::Input, inputs);
    field.read(GraphTag::Output, outputs);
    field.read(GraphTag::ValueInfo, value_infos);
  });
}

FunctionProto::FunctionProto(std::string_view message) : bytes(message) {
  limit_entries(message, {FunctionTag::Node, FunctionTag::Default},
                "nodes or attributes in a function");
  for_each_field(message, [&](const Field& field) {
    field.read(FunctionTag::Name, name);
    field.read(FunctionTag::Domain, domain);
    field.read(FunctionTag::Overload, overload);
    field.read(FunctionTag::Input, inputs);
    field.read(FunctionTag::Output, outputs);
    field.read(FunctionTag::Opset, opsets);
    field.read(FunctionTag::Node, nodes);
    field.read(FunctionTag::Default, defaults);
  });
  domain = normal_domain(domain);
}

ModelProto::ModelProto(std::string_view message) {
  limit_entries(message, {ModelTag::Function}, "functions");
  for_each_field(message, [&](const Field& field) {
    field.read(ModelTag::Opset, opsets);
    field.read(ModelTag::Metadata, metadata);
    field.read(ModelTag::Function, functions);
    if (field.is(ModelTag::IrVersion))
      ir_version = field.integer();
    else if (field.is(ModelTag::Graph))
      graph = GraphProto(field.bytes());
    has_graph |= field.is(ModelTag::Graph);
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

} // namespace culpa::onnx
