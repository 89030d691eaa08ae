// What the ONNX standard says about its operators. Of an unknown operator nothing is assumed: its
// operands are data, and it may round.
#pragma once

#include <set>
#include <unordered_map>

#include "culpa/frontends/onnx/messages.h"

namespace culpa::onnx {

/// The node as far as its operator and attributes tell, without its operands, results and effects.
Node describe_node(const NodeProto& proto, size_t position);

inline bool is_recurrent(const NodeProto& node) {
  return node.is("RNN") || node.is("GRU") || node.is("LSTM");
}

/// Ordered as in the model's file.
using Functions = std::set<const FunctionProto*>;

struct Read {
  std::string_view name;
  Use use = Use::Data;
};

/// What a node does, once its subgraphs and the functions that it calls are counted in.
struct Effects {
  /// The node's operands, then the outer values that its subgraphs capture.
  std::vector<Read> reads;
  bool may_be_random = false;
  bool has_body = false;
  /// The model's functions that it calls, directly or not.
  Functions functions;
  /// The TensorProtos that it holds.
  Views tensors;
};

class EffectFinder {
public:
  explicit EffectFinder(const ModelProto& model) : model_(model) {}

  /// Throws `Error` where bodies nest too deeply, as when a function calls itself.
  Effects of_node(const NodeProto& node, int depth = 0);
  Effects of_nodes(const std::vector<NodeProto>& nodes, int depth = 0);
  /// Its reads are the values that it captures.
  Effects of_subgraph(const GraphProto& graph, int depth = 0);

private:
  const Effects& of_function(const FunctionProto& function, int depth);

  const ModelProto& model_;
  std::unordered_map<const FunctionProto*, Effects> functions_;
};

} // namespace culpa::onnx
