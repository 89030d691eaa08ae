#include "culpa/frontends/onnx/index_bounds.h"

#include <algorithm>
#include <unordered_set>

#include "culpa/tensor/elements.h"

namespace culpa::onnx {
namespace {

/// Zero is a valid index into any table that is not empty.
constexpr int64_t kUnknownLength = 1;

/// The sizes of a value, as far as the file tells. An unknown one is negative.
Shape declared_sizes(const Imported& model, ValueId value) {
  for (NodeId id = model.graph.value(value).producer; id != kNoNode;
       id = model.graph.value(value).producer) {
    const NodeProto& node = model.proto_of(id);
    const bool keeps_shape = node.is("DequantizeLinear") || node.is("Cast") || node.is("Identity");
    if (!keeps_shape || model.graph.node(id).inputs.empty())
      break;
    value = model.graph.node(id).inputs.front().value;
  }
  if (const Tensor* constant = model.constants.find(value))
    return constant->shape();
  const ValueSource& source = model.sources[value];
  const ValueInfoProto* info = source.input ? source.input : source.info;
  Shape sizes;
  if (info && info->shape)
    for (const Dimension& dimension : *info->shape)
      sizes.push_back(dimension.size);
  return sizes;
}

int64_t table_length(const Imported& model, std::string_view table, int64_t axis) {
  const auto found = model.ids.find(table);
  const Shape sizes = found == model.ids.end() ? Shape() : declared_sizes(model, found->second);
  const auto rank = static_cast<int64_t>(sizes.size());
  if (axis < -rank || axis >= rank)
    return kUnknownLength;
  return std::max(sizes[(axis + rank) % rank], kUnknownLength);
}

/// The bound that `node` puts on its operand `name`, if it takes that as indices.
std::optional<int64_t> bound_at(const Imported& model, const NodeProto& node,
                                std::string_view name) {
  const Views& in = node.inputs;
  if (in.size() < 2)
    return std::nullopt;
  const bool indexes = node.op.starts_with("Gather") || node.op.starts_with("Scatter");
  if (indexes && in[1] == name)
    return node.op.ends_with("ND") ? kUnknownLength
                                   : table_length(model, in[0], node.integer("axis", 0));
  if (node.op.ends_with("Loss") && in[1] == name)
    return table_length(model, in[0], 1);
  if (node.is("OneHot") && in[0] == name && !in[1].empty()) {
    const Tensor* depth = model.constants.find(model.ids.at(in[1]));
    const bool is_known = depth && depth->size() == 1 && is_integral(depth->dtype());
    return is_known ? std::max(to_integers(*depth).front(), kUnknownLength) : kUnknownLength;
  }
  if (node.op.ends_with("EmbedLayerNormalization") && in.size() > 4 &&
      (in[0] == name || in[1] == name))
    return table_length(model, in[in[0] == name ? 2 : 4], 0);
  return std::nullopt;
}

} // namespace

std::optional<int64_t> index_bound(const Imported& model, ValueId value) {
  std::optional<int64_t> least;
  std::vector<ValueId> pending = {value};
  std::unordered_set<NodeId> passed;
  while (!pending.empty()) {
    const Value& current = model.graph.value(pending.back());
    pending.pop_back();
    for (const NodeId user : current.users) {
      const Node& node = model.graph.node(user);
      const NodeProto& proto = model.proto_of(user);
      if (const std::optional<int64_t> bound = bound_at(model, proto, current.name))
        least = std::min(*bound, least.value_or(*bound));
      else if ((node.is_copy || proto.is("Cast")) && passed.insert(user).second)
        pending.insert(pending.end(), node.outputs.begin(), node.outputs.end());
    }
  }
  return least;
}

} // namespace culpa::onnx
