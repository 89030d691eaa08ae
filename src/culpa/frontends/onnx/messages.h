// Views of ONNX's messages. They point into the mapped file, and parse one level at a time.
#pragma once

#include "culpa/frontends/onnx/wire.h"
#include "culpa/graph/graph.h"

namespace culpa::onnx {

using Views = std::vector<std::string_view>;

struct AttributeProto {
  explicit AttributeProto(std::string_view message);

  std::string_view bytes;
  std::string_view name;
  /// Within a function, the caller's attribute that this one stands for.
  std::string_view reference;
  bool is_list = false;
  std::vector<int64_t> integers;
  std::vector<double> floats;
  Views strings;
  Views tensors;
  Views graphs;
};

struct NodeProto {
  explicit NodeProto(std::string_view message);

  const AttributeProto* attribute(std::string_view wanted) const;
  int64_t integer(std::string_view attribute_name, int64_t fallback, size_t index = 0) const;
  /// Whether it is this operator of the default domain.
  bool is(std::string_view standard_op) const { return domain.empty() && op == standard_op; }

  std::string_view bytes;
  std::string_view name;
  std::string_view op;
  /// Empty for the default domain, however that was spelt.
  std::string_view domain;
  std::string_view overload;
  /// An omitted optional one is empty.
  Views inputs;
  Views outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  explicit ValueInfoProto(std::string_view message);

  bool is_nested() const { return is_optional || container != Container::None; }

  std::string_view bytes;
  std::string_view name;
  bool is_optional = false;
  Container container = Container::None;
  std::optional<DType> key_dtype;
  /// Unset unless it is, or directly holds, tensors of a format that culpa knows.
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
};

struct GraphProto {
  explicit GraphProto(std::string_view message = {});

  std::string_view name;
  std::vector<NodeProto> nodes;
  Views initializers;
  Views sparse_initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<ValueInfoProto> value_infos;
};

struct FunctionProto {
  explicit FunctionProto(std::string_view message);

  std::string_view bytes;
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Views inputs;
  Views outputs;
  Views opsets;
  std::vector<NodeProto> nodes;
  std::vector<AttributeProto> defaults;
};

struct ModelProto {
  explicit ModelProto(std::string_view message);

  /// The model's own function that `node` calls, if any.
  const FunctionProto* function_of(const NodeProto& node) const;

  int64_t ir_version = 0;
  bool has_graph = false;
  GraphProto graph;
  Views opsets;
  Views metadata;
  std::vector<FunctionProto> functions;
};

std::string_view tensor_name(std::string_view tensor);
std::string_view sparse_tensor_name(std::string_view sparse_tensor);
std::string_view opset_domain(std::string_view opset);

Message make_node(std::string_view op, std::initializer_list<std::string_view> inputs,
                  std::string_view output);
/// A dimension with neither size nor symbol is written as unknown.
Message make_value_info(std::string_view name, DType dtype, const std::vector<Dimension>& shape);

} // namespace culpa::onnx
