#include "culpa/frontends/onnx/scopes.h"

#include <algorithm>
#include <unordered_set>

#include "culpa/frontends/onnx/ops.h"
#include "culpa/support/error.h"

namespace culpa::onnx {
namespace {

constexpr int kMaxNesting = 64;

/// Takes over all of `inner` but its reads.
void absorb(Effects& outer, const Effects& inner) {
  outer.may_be_random |= inner.may_be_random;
  for (const FunctionProto* function : inner.functions)
    if (std::ranges::find(outer.functions, function) == outer.functions.end())
      outer.functions.push_back(function);
}

void absorb_with_reads(Effects& outer, const Effects& inner) {
  absorb(outer, inner);
  outer.reads.insert(outer.reads.end(), inner.reads.begin(), inner.reads.end());
  outer.tensors.insert(outer.tensors.end(), inner.tensors.begin(), inner.tensors.end());
}

Use use_within(const Effects& body, std::string_view name) {
  const auto is_static = [&](const Read& read) {
    return read.name == name && read.use == Use::Static;
  };
  return std::ranges::any_of(body.reads, is_static) ? Use::Static : Use::Data;
}

} // namespace

Effects Scopes::of_node(const NodeProto& node, int depth) {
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
  if (callee)
    absorb(effects, *callee);
  for (const AttributeProto& attribute : node.attributes) {
    effects.tensors.insert(effects.tensors.end(), attribute.tensors.begin(),
                           attribute.tensors.end());
    for (const std::string_view graph : attribute.graphs) {
      effects.has_body = true;
      absorb_with_reads(effects, of_subgraph(GraphProto(graph), depth + 1));
    }
  }
  return effects;
}

Effects Scopes::of_subgraph(const GraphProto& graph, int depth) {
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
  effects.tensors.insert(effects.tensors.end(), graph.initializers.begin(),
                         graph.initializers.end());
  return effects;
}

const Effects& Scopes::of_function(const FunctionProto& function, int depth) {
  if (const auto found = functions_.find(&function); found != functions_.end())
    return found->second;
  Effects effects = of_nodes(function.nodes, depth);
  effects.functions.push_back(&function);
  return functions_[&function] = std::move(effects);
}

Effects Scopes::of_nodes(const std::vector<NodeProto>& nodes, int depth) {
  Effects effects;
  for (const NodeProto& node : nodes)
    absorb_with_reads(effects, of_node(node, depth));
  return effects;
}

} // namespace culpa::onnx
