// What a node does once its subgraphs and the functions that it calls are counted in.
#pragma once

#include <unordered_map>
#include <vector>

#include "culpa/frontends/onnx/messages.h"
#include "culpa/graph/graph.h"

namespace culpa::onnx {

struct Read {
  std::string_view name;
  Use use = Use::Data;
};

struct Effects {
  /// The node's operands, then the outer values that its subgraphs capture.
  std::vector<Read> reads;
  bool may_be_random = false;
  bool has_body = false;
  /// The model's functions that it calls, directly or not.
  std::vector<const FunctionProto*> functions;
  /// The TensorProtos that it holds.
  Views tensors;
};

class Scopes {
public:
  explicit Scopes(const ModelProto& model) : model_(model) {}

  /// Throws `Error` where bodies nest too deeply, as when a function calls itself.
  Effects of_node(const NodeProto& node, int depth = 0);
  /// Its reads are the values that it captures.
  Effects of_subgraph(const GraphProto& graph, int depth = 0);

private:
  const Effects& of_function(const FunctionProto& function, int depth);
  Effects of_nodes(const std::vector<NodeProto>& nodes, int depth);

  const ModelProto& model_;
  std::unordered_map<const FunctionProto*, Effects> functions_;
};

} // namespace culpa::onnx
