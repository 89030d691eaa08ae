#include "culpa/alignment/split.h"

#include <algorithm>

#include "culpa/graph/neighbourhood.h"
#include "culpa/graph/weights.h"
#include "culpa/support/append.h"

namespace culpa::alignment {
namespace {

/// Feeding a value proves something only if it makes a later error smaller by this factor.
constexpr double kImprovement = 4;

/// The matrices of weights that `nodes` apply to a value, or to a view of it.
std::vector<ValueId> weights_applied_to(Side& side, const NodeSet& nodes, ValueId id) {
  std::vector<ValueId> weights;
  for (const NodeId node : nodes) {
    const std::vector<Operand>& operands = side.graph.node(node).inputs;
    if (!applies_weights(side.graph, *side.values, node) ||
        side.origin(operands.front().value) != side.origin(id))
      continue;
    for (const Operand& operand : operands)
      if (is_weight_matrix(side.graph, *side.values, operand.value))
        weights.push_back(operand.value);
  }
  return weights;
}

} // namespace

Split::Split(ModelPair& models, const Stretch& whole, const Guesses& guesses)
    : models_(models), whole_(whole), may_confuse_layers_(guesses.may_confuse_layers) {
  for (const Link& link : whole.results)
    if (holds(whole.nodes[kTrial], models.trial.graph.value(link.trial).producer)) {
      links_.emplace(link.trial, link);
      results_.insert(link.trial);
    }
  for (const Link& link : guesses.links)
    links_.emplace(link.trial, link);
}

/// Integers that only come along: an input in another format, or a further result of a linked node,
/// such as the lengths of a mask. To compute the latter again would undo the feeding.
bool Split::is_incidental(ValueId id) const {
  const Side& trial = models_.trial;
  const Tensor& tensor = trial.values->at(id);
  const Node& node = trial.graph.node(trial.graph.value(id).producer);
  if (is_float(tensor.dtype()) || node.inputs.empty())
    return false;
  const ValueId first = node.inputs.front().value;
  const Tensor* source = trial.values->find(first);
  if (source && trial.graph.value(first).producer == kNoNode && source->dtype() != tensor.dtype() &&
      could_match(*source, tensor) && distance(*source, tensor) == 0)
    return true;
  return std::ranges::any_of(node.outputs, [&](ValueId other) {
    return links_.contains(other) && is_float(trial.values->at(other).dtype());
  });
}

NodeSet Split::nodes_for(size_t side, const Link& link) const {
  Side& own = models_.side(side);
  const ValueId result = side == kTrial ? link.trial : link.reference;
  const auto is_given = [&](const Operand& operand) {
    const Value& value = own.graph.value(operand.value);
    if (!own.values->find(operand.value))
      return false;
    if (!holds(whole_.nodes[side], value.producer) || operand.use == Use::ShapeOnly ||
        (operand.use == Use::Static && value.known != Known::AtRunTime))
      return true;
    if (side == kTrial)
      return links_.contains(operand.value) ? links_.at(operand.value).layout.has_value()
                                            : is_incidental(operand.value);
    // The reference is only shown, not fed, so any view of a linked value will do.
    const ValueId origin =
        own.is_large_weight(operand.value) ? kNoValue : own.origin(operand.value);
    return counterparts_.contains(operand.value) ||
           (origins_.contains(origin) && origin != own.origin(result));
  };
  return holds(whole_.nodes[side], own.graph.value(result).producer)
             ? cone(own.graph, {result}, is_given)
             : NodeSet();
}

std::vector<Stretch*> Split::plan() {
  const auto fed = std::make_shared<Values>(*whole_.values);
  counterparts_.clear();
  origins_.clear();
  for (const auto& [id, link] : links_)
    if (link.layout) {
      fed->set(id, models_.right_value(link));
      counterparts_.insert(link.reference);
      origins_.insert(models_.reference.origin(link.reference));
    }
  std::erase_if(parts_, [&](const auto& part) { return !links_.contains(part.first); });
  readers_.clear();

  std::vector<Stretch*> unrun;
  for (const auto& [id, link] : links_) {
    const std::array nodes = {nodes_for(kTrial, link), nodes_for(kReference, link)};
    Stretch& part = parts_[id];
    if (part.nodes != nodes) {
      part = {nodes, {link}, fed};
      unrun.push_back(&part);
    }
    for (const ValueId operand : linked_operands(part))
      readers_[operand].push_back(id);
  }
  return unrun;
}

std::vector<ValueId> Split::linked_operands(const Stretch& part) const {
  const Graph& graph = models_.trial.graph;
  std::vector<ValueId> operands;
  for (const NodeId node : part.nodes[kTrial])
    for (const Operand& operand : graph.node(node).inputs)
      if (links_.contains(operand.value) && operand.use != Use::ShapeOnly)
        operands.push_back(operand.value);
  return make_set(std::move(operands));
}

double Split::error_when_unfed(ValueId id) const {
  return models_.error_of(links_.at(id), whole_.values->at(id));
}

bool Split::matches_again(const Stretch& fed, const Stretch& reader) {
  Side &trial = models_.trial, &reference = models_.reference;
  if (!index_)
    index_ = reference.index(whole_.nodes[kReference]);
  const double tolerance =
      fed.is_suspect ? std::min(models_.tolerance, fed.error / kImprovement) : models_.tolerance;
  // The values that depend on the fed one, and for each whether it does so through weights.
  std::map<ValueId, bool> reached = {{fed.result().trial, false}};
  for (const NodeId node : reader.nodes[kTrial]) {
    std::optional<bool> is_weighted;
    for (const Operand& operand : trial.graph.node(node).inputs)
      if (reached.contains(operand.value) && operand.use != Use::ShapeOnly)
        is_weighted = is_weighted.value_or(false) || reached.at(operand.value) ||
                      applies_weights(trial.graph, *trial.values, node);
    if (!is_weighted)
      continue;
    for (const ValueId id : trial.graph.node(node).outputs) {
      reached[id] = *is_weighted;
      const Tensor *tensor = reader.values->find(id), *unfed = whole_.values->find(id);
      if (!tensor || !unfed || (may_confuse_layers_ && !*is_weighted))
        continue;
      const std::optional<Match> match = index_->find(*tensor, Fingerprint(*tensor), tolerance);
      if (!match)
        continue;
      const Link link{id, static_cast<ValueId>(match->key), match->layout};
      if (reference.origin(link.reference) != reference.origin(fed.result().reference) &&
          models_.error_of(link, *unfed) > kImprovement * match->distance)
        return true;
    }
  }
  return false;
}

/// This tells apart two faults in a row, behind the first of which nothing can match again.
bool Split::meets_same_weight(const Stretch& fed, const Stretch& reader) {
  Side &trial = models_.trial, &reference = models_.reference;
  TensorIndex theirs;
  for (const ValueId id :
       weights_applied_to(reference, reader.nodes[kReference], fed.result().reference))
    theirs.add(id, reference.values->at(id), reference.fingerprint(id));
  return std::ranges::any_of(
      weights_applied_to(trial, reader.nodes[kTrial], fed.result().trial), [&](ValueId id) {
        return theirs.find(trial.values->at(id), trial.fingerprint(id), models_.tolerance)
            .has_value();
      });
}

bool Split::is_confirmed(ValueId id) {
  if (results_.contains(id))
    return true;
  if (const auto known = confirmed_.find(id); known != confirmed_.end())
    return known->second;
  const bool answer = std::ranges::any_of(readers_[id], [&](ValueId next) {
    const Stretch& reader = parts_.at(next);
    return reader.values &&
           (matches_again(parts_.at(id), reader) ||
            (reader.outcome.passes() && !reader.is_suspect && is_confirmed(next)) ||
            (whole_.outcome.fails() && meets_same_weight(parts_.at(id), reader)));
  });
  return confirmed_[id] = answer;
}

/// A model may scale early where the reference scales late. Feeding a value in between then makes
/// the later result worse, and the two differences are one, or none.
void Split::find_compensated(const Stretch& part, std::set<ValueId>& wrong) const {
  const double limit = 2 * error_when_unfed(part.result().trial);
  if (part.error <= limit)
    return;
  for (std::vector<ValueId> pending = linked_operands(part); !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (!results_.contains(id) && error_when_unfed(id) > limit && wrong.insert(id).second)
      append(pending, linked_operands(parts_.at(id)));
  }
}

bool Split::drop_wrong_guesses() {
  confirmed_.clear();
  std::set<ValueId> wrong;
  for (const auto& [id, part] : parts_) {
    if (!part.values) {
      const std::vector<ValueId> operands = linked_operands(part);
      wrong.insert(operands.begin(), operands.end());
      wrong.insert(id);
    } else if (part.is_suspect || part.error > models_.tolerance) {
      if (is_confirmed(id))
        find_compensated(part, wrong);
      else
        wrong.insert(id);
    }
  }
  return std::erase_if(links_, [&](const auto& link) {
           return wrong.contains(link.first) && !results_.contains(link.first);
         }) > 0;
}

} // namespace culpa::alignment
