#include "culpa/frontends/onnx/input_roles.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "culpa/support/append.h"
#include "culpa/support/limits.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/strings.h"

namespace culpa::onnx {
namespace {

/// Zero is a valid index into any table that is not empty.
constexpr int64_t kUnknownLength = 1;

/// The sizes of a value, as far as the file tells. An unknown one is negative.
Shape declared_sizes(const Imported& model, ValueId value) {
  while (model.graph.value(value).producer != kNoNode) {
    const NodeId id = model.graph.value(value).producer;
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
    const Tensor* depth = model.find(in[1], model.constants);
    const bool is_known = depth && depth->size() == 1 && is_integral(depth->dtype());
    return is_known ? std::max(to_integers(*depth).front(), kUnknownLength) : kUnknownLength;
  }
  if (node.op.ends_with("EmbedLayerNormalization") && in.size() > 4 &&
      (in[0] == name || in[1] == name))
    return table_length(model, in[in[0] == name ? 2 : 4], 0);
  return std::nullopt;
}

/// A node, and the name under which it reads an input's elements.
struct Reader {
  const NodeProto* node;
  std::string_view name;

  bool reads_at(size_t operand) const {
    return operand < node->inputs.size() && node->inputs[operand] == name;
  }
};

/// The nodes that read the elements of `value`, directly or through copies and casts.
std::vector<Reader> readers_of(const Imported& model, ValueId value) {
  std::vector<Reader> readers;
  std::vector<ValueId> pending = {value};
  std::unordered_set<NodeId> passed;
  while (!pending.empty()) {
    const Value& current = model.graph.value(pending.back());
    pending.pop_back();
    for (const NodeId user : current.users) {
      const Node& node = model.graph.node(user);
      const NodeProto& proto = model.proto_of(user);
      readers.push_back({&proto, current.name});
      if ((node.arithmetic == Arithmetic::Copy || proto.is("Cast")) &&
          !bound_at(model, proto, current.name) && passed.insert(user).second)
        append(pending, node.outputs);
    }
  }
  return readers;
}

std::optional<Length> length_at(const Imported& model, const Reader& reader) {
  const NodeProto& node = *reader.node;
  if (node.op == "GroupQueryAttention" && (reader.reads_at(5) || reader.reads_at(6))) {
    const auto cache = model.ids.find(node.inputs[3]);
    return Length{cache == model.ids.end() ? kNoValue : cache->second, 2,
                  reader.reads_at(5) ? -1 : 0};
  }
  if ((is_recurrent(node) && reader.reads_at(4)) ||
      (node.is("ReverseSequence") && reader.reads_at(1)))
    return Length();
  return std::nullopt;
}

/// The categories, keys or words that a node looks its first operand up in.
std::vector<int64_t> vocabulary_of(const NodeProto& node, bool of_strings) {
  static const std::unordered_set<std::string_view> kLists = {
      "cats_int64s",  "cats_strings", "classes_strings", "int64_vocabulary", "keys_int64s",
      "keys_strings", "pool_int64s",  "pool_strings",    "string_vocabulary"};
  std::vector<int64_t> words;
  for (const AttributeProto& attribute : node.attributes) {
    if (!kLists.contains(attribute.name))
      continue;
    if (of_strings)
      std::ranges::transform(attribute.strings, std::back_inserter(words), code_of_string);
    else
      append(words, attribute.integers);
  }
  return words;
}

/// A position along the last axis of a value. A table's columns are joined and split on their way
/// to the encoders, each of which refuses the categories of the others.
using Column = std::pair<ValueId, int64_t>;

std::vector<int64_t> constant_operand(const Imported& model, const NodeProto& node, size_t index) {
  const Tensor* tensor =
      index < node.inputs.size() ? model.find(node.inputs[index], model.constants) : nullptr;
  return tensor && is_integral(tensor->dtype()) ? to_integers(*tensor) : std::vector<int64_t>();
}

/// Where a column goes in the results of a node that reads it, if it arrives there unchanged.
std::optional<Column> follow(const Imported& model, NodeId id, Column from, bool of_strings) {
  const Node& node = model.graph.node(id);
  const NodeProto& proto = model.proto_of(id);
  auto [value, column] = from;
  if (node.outputs.empty())
    return std::nullopt;
  if (proto.is("Concat") && proto.integer("axis", 0) != 0) {
    for (auto before = node.inputs.begin(); before->value != value; ++before)
      if (const Shape sizes = declared_sizes(model, before->value); !sizes.empty())
        column += std::clamp<int64_t>(sizes.back(), 1, kMaxEntries);
      else
        ++column;
  } else if (proto.op == "ArrayFeatureExtractor" ||
             (proto.is("Gather") && proto.integer("axis", 0) != 0)) {
    const std::vector<int64_t> picked = constant_operand(model, proto, 1);
    column = std::ranges::find(picked, column) - picked.begin();
    if (column == std::ssize(picked))
      return std::nullopt;
  } else if (proto.is("Slice")) {
    const auto starts = constant_operand(model, proto, 1), ends = constant_operand(model, proto, 2);
    if (starts.empty() || ends.empty() || starts.back() < 0 || column < starts.back() ||
        column >= ends.back())
      return std::nullopt;
    column -= starts.back();
  } else if (proto.is("Split")) {
    return Column(node.outputs[column % node.outputs.size()], 0);
  } else if (node.arithmetic != Arithmetic::Copy && !proto.is("Cast") && !of_strings) {
    return std::nullopt;
  }
  return Column(node.outputs.front(), column);
}

std::vector<int64_t> vocabulary_for(const Imported& model, Column start, bool of_strings) {
  std::vector<int64_t> words;
  std::vector<Column> pending = {start};
  std::unordered_set<NodeId> passed;
  while (!pending.empty() && words.empty()) {
    const Column current = pending.back();
    pending.pop_back();
    for (const NodeId user : model.graph.value(current.first).users) {
      append(words, vocabulary_of(model.proto_of(user), of_strings));
      if (const std::optional<Column> next = follow(model, user, current, of_strings);
          next && passed.insert(user).second)
        pending.push_back(*next);
    }
  }
  return words;
}

void describe_map(const Imported& model, Input& input) {
  constexpr size_t kUsualKeys = 4;
  input.keys = vocabulary_for(model, {input.value, 0}, input.key_dtype == DType::String);
  if (input.keys.empty()) {
    input.keys.resize(kUsualKeys);
    std::iota(input.keys.begin(), input.keys.end(), 0);
  }
  input.shape = std::vector{Dimension{std::ssize(input.keys)}};
}

void find_vocabularies(const Imported& model, Input& input) {
  constexpr int64_t kMostColumns = 4096;
  const bool of_strings = input.dtype == DType::String;
  if (std::ranges::all_of(model.proto.graph.nodes, [&](const NodeProto& node) {
        return vocabulary_of(node, of_strings).empty();
      }))
    return;
  const int64_t width = input.shape && input.shape->size() > 1 ? input.shape->back().size : 1;
  for (int64_t column = 0; column < std::clamp<int64_t>(width, 1, kMostColumns); ++column)
    input.vocabularies.push_back(vocabulary_for(model, {input.value, column}, of_strings));
}

} // namespace

void describe_role(const Imported& model, Input& input) {
  if (input.container == Container::Map)
    return describe_map(model, input);
  find_vocabularies(model, input);
  for (const Reader& reader : readers_of(model, input.value)) {
    if (const std::optional<int64_t> bound = bound_at(model, *reader.node, reader.name))
      input.index_bound = std::min(*bound, input.index_bound.value_or(*bound));
    if (!input.length)
      input.length = length_at(model, reader);
  }
}

} // namespace culpa::onnx
