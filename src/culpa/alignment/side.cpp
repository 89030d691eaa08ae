#include "culpa/alignment/side.h"

#include <algorithm>
#include <numeric>

#include "culpa/numerics/precision.h"
#include "culpa/tensor/elements.h"

namespace culpa::alignment {
namespace {

/// All that adding up the same numbers in another order can change.
constexpr double kSameElements = 1e-12;

Tensor in_format_of(const Tensor& tensor, const Tensor& like) {
  return tensor.dtype() != like.dtype() && could_match(tensor, like) ? cast(tensor, like.dtype())
                                                                     : tensor;
}

/// PyTorch's `view` works only on the strides that the model's own value had.
Tensor with_strides_of(const Tensor& tensor, const Tensor& like) {
  if (like.is_contiguous() || std::ranges::count(like.strides(), 0) > 0)
    return tensor.contiguous();
  std::vector<size_t> order(like.rank()), back(like.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t axis) { return like.strides()[axis]; });
  for (size_t axis = 0; axis < order.size(); ++axis)
    back[order[axis]] = axis;
  return tensor.permute(order).contiguous().permute(back);
}

} // namespace

const Fingerprint& Side::fingerprint(ValueId id) {
  return fingerprints_.try_emplace(id, values->at(id)).first->second;
}

ValueId Side::origin(ValueId id) {
  if (const auto found = origins_.find(id); found != origins_.end())
    return found->second;
  const NodeId producer = graph.value(id).producer;
  if (producer == kNoNode || graph.node(producer).inputs.empty())
    return id;
  const ValueId source = graph.node(producer).inputs.front().value;
  const Tensor *before = values->find(source), *after = values->find(id);
  const bool is_view = before && after && could_match(*before, *after) &&
                       fingerprint(id).is_distinctive &&
                       fingerprint(id).is_near(fingerprint(source), kSameElements);
  const ValueId earliest = is_view ? origin(source) : id;
  return origins_[id] = earliest;
}

std::vector<ValueId> Side::results_of(const NodeSet& nodes) const {
  std::vector<ValueId> results = live_results(graph, nodes);
  std::erase_if(results, [&](ValueId id) { return !values->find(id); });
  return results;
}

TensorIndex Side::index(const NodeSet& nodes) {
  std::vector<ValueId> ids = results_of(nodes);
  for (const NodeId node : nodes)
    for (const Operand& operand : graph.node(node).inputs)
      if (values->find(operand.value))
        ids.push_back(operand.value);
  TensorIndex made;
  for (const ValueId id : make_set(std::move(ids)))
    if (!is_large_weight(id))
      made.add(id, values->at(id), fingerprint(id));
  return made;
}

bool Side::is_large_weight(ValueId id) const {
  constexpr int64_t kLargestTable = 1 << 16;
  return graph.value(id).known == Known::FromConstants && values->at(id).size() > kLargestTable;
}

Tensor ModelPair::right_value(const Link& link) const {
  const Tensor &own = trial.values->at(link.trial), &right = reference.values->at(link.reference);
  return link.layout ? with_strides_of(in_format_of(link.layout->apply(right), own), own) : right;
}

Tensor ModelPair::as_reference(const Link& link, const Tensor& tensor) const {
  if (!link.layout || tensor.shape() != link.layout->result())
    return tensor;
  return in_format_of(link.layout->inverse().apply(tensor), reference.values->at(link.reference));
}

double ModelPair::error_of(const Link& link, const Tensor& tensor) const {
  if (!link.layout || tensor.shape() != link.layout->result())
    return kInfinity;
  return distance(link.layout->in_order(reference.values->at(link.reference)), tensor);
}

} // namespace culpa::alignment
