#pragma once

#include "culpa/frontends/onnx/ops.h"
#include "culpa/frontends/onnx/tensor_proto.h"
#include "culpa/graph/values.h"
#include "culpa/support/text.h"

namespace culpa::onnx {

/// Where in the file a value comes from.
struct ValueSource {
  /// For a constant, one of these three.
  std::string_view initializer;
  std::string_view sparse_initializer;
  const NodeProto* constant_node = nullptr;

  const ValueInfoProto* input = nullptr;
  const ValueInfoProto* output = nullptr;
  const ValueInfoProto* info = nullptr;
};

/// A model file, and the graph that it describes. A Constant node counts as a constant value.
struct Imported {
  /// Throws `Error` for a graph that is not well formed, and `protozero::exception` for bad bytes.
  Imported(std::shared_ptr<Storage> mapped, const fs::path& folder, const Strings& fed);

  const NodeProto& proto_of(NodeId id) const { return proto.graph.nodes[graph.node(id).position]; }
  /// The tensor that `values` holds for the value of this name, if any.
  const Tensor* find(std::string_view name, const Values& values) const {
    const auto id = ids.find(name);
    return id == ids.end() ? nullptr : values.find(id->second);
  }

  std::shared_ptr<Storage> file;
  TensorReader tensors;
  ModelProto proto;

  Graph graph;
  Values constants;
  std::vector<ValueSource> sources;
  std::unordered_map<std::string_view, ValueId> ids;
  bool has_duplicate_node_names = false;
};

} // namespace culpa::onnx
