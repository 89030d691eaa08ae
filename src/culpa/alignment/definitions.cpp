#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "culpa/alignment/difference.h"
#include "culpa/numerics/precision.h"
#include "culpa/tensor/elements.h"

namespace culpa::alignment {
namespace {

/// Past this many on a side, a list of differences explains nothing.
constexpr size_t kMostDifferences = 5;

/// The same for "aten.layer_norm.default" and "LayerNorm".
std::string plain_name(const std::string& op) {
  const Strings words = split(op, '.');
  std::string name = lower_case(op.starts_with("aten.") ? words.at(1) : words.back());
  std::erase(name, '_');
  return name;
}

/// Reads "axes=[1, 2], keepdims=0".
std::map<std::string, std::string> attributes_of(const Node& node) {
  std::map<std::string, std::string> attributes;
  std::string key;
  for (const std::string& piece : split(node.attributes, ','))
    if (const size_t sign = piece.find('='); sign != std::string::npos) {
      key = trim(piece.substr(0, sign));
      attributes[key] = piece.substr(sign + 1);
    } else if (!key.empty()) {
      attributes[key] += ',' + piece;
    }
  return attributes;
}

/// One side of a stretch, without the nodes that only rearrange elements, unless it has no others.
struct Definition {
  Definition(Side& side, const NodeSet& all) {
    for (const NodeId id : all)
      if (const Node& node = side.graph.node(id);
          node.outputs.empty() || !side.values->find(node.outputs.front()) ||
          side.origin(node.outputs.front()) == node.outputs.front())
        nodes.push_back(&node);
    if (nodes.empty())
      for (const NodeId id : all)
        nodes.push_back(&side.graph.node(id));
    for (const Node* node : nodes)
      for (const auto& [key, text] : attributes_of(*node))
        add_number(parse_number(text).value_or(0), fmt::format("{}={}", key, text));
    for (const ValueId id : constants_read(side, all))
      if (const Tensor& tensor = side.values->at(id); tensor.size() == 1)
        add_number(to_doubles(tensor).front(), "the constant " + format_element(tensor, 0));
  }

  /// Whole numbers are axes, sizes and powers, which each framework spells in its own way.
  void add_number(double number, std::string spelling) {
    if (number != std::round(number) && std::abs(number) < kMaskMagnitude)
      numbers.emplace(number, std::move(spelling));
  }

  std::vector<const Node*> named(const std::string& op) const {
    std::vector<const Node*> found;
    std::ranges::copy_if(nodes, std::back_inserter(found),
                         [&](const Node* node) { return node->op == op; });
    return found;
  }

  Strings ops_besides(const Definition& other) const {
    std::multiset<std::string> shared;
    for (const Node* node : other.nodes)
      shared.insert(plain_name(node->op));
    Strings ops;
    for (const Node* node : nodes)
      if (!shared.extract(plain_name(node->op)) && std::ranges::count(ops, node->op) == 0)
        ops.push_back(node->op);
    return ops;
  }

  Strings numbers_besides(const Definition& other) const {
    Strings spellings;
    for (const auto& entry : numbers)
      if (std::ranges::none_of(other.numbers, [&](const auto& each) {
            return std::abs(each.first - entry.first) <= 1e-6 * std::abs(entry.first);
          }))
        spellings.push_back(entry.second);
    return spellings;
  }

  std::vector<const Node*> nodes;
  std::map<double, std::string> numbers;
};

/// Empty if there is nothing to say, or too much.
std::string contrast(const Strings& ours, const Strings& theirs) {
  if ((ours.empty() && theirs.empty()) || std::max(ours.size(), theirs.size()) > kMostDifferences)
    return {};
  if (ours.empty())
    return fmt::format("It lacks {}, which the reference has.", list_in_words(theirs));
  if (theirs.empty())
    return fmt::format("It has {}, which the reference lacks.", list_in_words(ours));
  return fmt::format("It has {} where the reference has {}.", list_in_words(ours),
                     list_in_words(theirs));
}

/// Of the ops that each side has once.
std::string contrast_attributes(const Definition& ours, const Definition& theirs) {
  std::array<Strings, 2> differing;
  for (const Node* node : ours.nodes) {
    const std::vector<const Node*> others = theirs.named(node->op);
    if (others.size() != 1 || ours.named(node->op).size() != 1)
      continue;
    const std::array attributes = {attributes_of(*node), attributes_of(*others.front())};
    for (const size_t side : {kTrial, kReference})
      for (const auto& entry : attributes[side])
        if (std::ranges::count(attributes[1 - side], entry) == 0)
          differing[side].push_back(fmt::format("{}={}", entry.first, entry.second));
  }
  return contrast(differing[kTrial], differing[kReference]);
}

} // namespace

std::vector<ValueId> constants_read(const Side& side, const NodeSet& nodes) {
  std::vector<ValueId> constants;
  for (const NodeId node : nodes)
    for (const Operand& operand : side.graph.node(node).inputs)
      if (const Tensor* tensor = side.values->find(operand.value);
          tensor && side.graph.value(operand.value).is_constant && is_float(tensor->dtype()))
        constants.push_back(operand.value);
  return make_set(std::move(constants));
}

Difference compare_definitions(ModelPair& models, const Stretch& stretch) {
  const Definition ours(models.trial, stretch.nodes[kTrial]),
      theirs(models.reference, stretch.nodes[kReference]);
  const Strings our_numbers = ours.numbers_besides(theirs),
                their_numbers = theirs.numbers_besides(ours);
  std::string settings = contrast_attributes(ours, theirs);
  // Several numbers on one side only are those of ops that the other side has fused or lacks.
  if (settings.empty() && std::max(our_numbers.size(), their_numbers.size()) <=
                              std::min(our_numbers.size(), their_numbers.size()) + 1)
    settings = contrast(our_numbers, their_numbers);
  const Strings extra = ours.ops_besides(theirs), missing = theirs.ops_besides(ours);
  // A fused op has another name than its parts, and each framework has its own names.
  const bool are_comparable = models.trial.model.format() == models.reference.model.format() ||
                              (extra.size() == 1 && missing.size() == 1);
  const bool do_ops_count =
      extra.empty() || missing.empty() || (settings.empty() && are_comparable);
  Strings sentences = {do_ops_count ? contrast(extra, missing) : "", settings};
  std::erase(sentences, "");
  return {sentences, join(sentences), our_numbers.size() == 1 && their_numbers.size() == 1};
}

} // namespace culpa::alignment
