#include "culpa/hunt/dynamic_axes.h"

#include <map>

#include <fmt/core.h>

namespace culpa {
namespace {

/// An axis's size in the two runs. Axes that agree in both are taken to be linked.
using Sizes = std::pair<int64_t, int64_t>;

bool is_dynamic(const Input& input, size_t axis) {
  return !input.shape || (*input.shape)[axis].size < 0;
}

/// Shorter by one, or if it has length 1, doubled.
Tensor resized(const Tensor& tensor, size_t axis) {
  const int64_t size = tensor.shape()[axis];
  if (size != 1)
    return tensor.slice(axis, 0, std::max<int64_t>(size - 1, 0)).contiguous();
  const Tensor dense = tensor.contiguous();
  Shape shape = dense.shape();
  Strides strides = dense.strides();
  shape[axis] = 2;
  strides[axis] = 0;
  return Tensor(dense.storage(), dense.bit_offset() / 8, dense.dtype(), shape, strides)
      .contiguous();
}

/// Null if the reference refuses. A model may claim a dynamic batch and yet need a batch of one.
SharedValues run_resized(const Model& model, Evaluator& reference, const Values& values,
                         bool keep_ones) {
  Sample sample;
  for (const Input& input : model.graph().inputs()) {
    Tensor tensor = values.at(input.value);
    for (size_t axis = 0; axis < tensor.rank(); ++axis)
      if (is_dynamic(input, axis) && (!keep_ones || tensor.shape()[axis] != 1))
        tensor = resized(tensor, axis);
    sample.push_back({model.graph().value(input.value).name, std::move(tensor)});
  }
  try {
    return reference.capture(model, sample);
  } catch (const Fault&) {
    return nullptr;
  }
}

} // namespace

DynamicAxes find_dynamic_axes(const Model& model, Evaluator& reference, const Values& values) {
  SharedValues other = run_resized(model, reference, values, /*keep_ones=*/false);
  if (!other)
    other = run_resized(model, reference, values, /*keep_ones=*/true);
  const auto sizes_of = [&](ValueId id, size_t axis) {
    const Tensor &first = values.at(id), *second = other ? other->find(id) : nullptr;
    const bool is_comparable = second && second->rank() == first.rank();
    return Sizes(first.shape()[axis], (is_comparable ? *second : first).shape()[axis]);
  };

  std::map<Sizes, std::string> symbols;
  DynamicAxes axes;
  const auto mark = [&](ValueId id, size_t axis, const std::string& own_symbol) {
    const std::string made = fmt::format("dynamic_{}", symbols.size());
    const std::string& shared =
        symbols.try_emplace(sizes_of(id, axis), own_symbol.empty() ? made : own_symbol)
            .first->second;
    axes[id].resize(values.at(id).rank());
    axes[id][axis] = own_symbol.empty() ? shared : own_symbol;
  };
  for (const Input& input : model.graph().inputs())
    for (size_t axis = 0; axis < values.at(input.value).rank(); ++axis)
      if (is_dynamic(input, axis))
        mark(input.value, axis, input.shape ? (*input.shape)[axis].symbol : "");
  for (const Node& node : model.graph().nodes())
    for (const ValueId id : node.outputs)
      for (size_t axis = 0; values.find(id) && axis < values.at(id).rank(); ++axis)
        if (const auto [first, second] = sizes_of(id, axis); first != second)
          mark(id, axis, "");
  return axes;
}

} // namespace culpa
