#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "culpa/graph/graph.h"
#include "culpa/tensor/tensor.h"

namespace culpa {

/// The tensors that a graph's values took in one run. A sequence or a map is absent unless it is an
/// input or output of the graph, and the graph cannot be cut there.
class Values {
public:
  const Tensor* find(ValueId id) const {
    const auto found = tensors_.find(id);
    return found == tensors_.end() ? nullptr : &found->second;
  }
  const Tensor& at(ValueId id) const { return tensors_.at(id); }
  void set(ValueId id, Tensor tensor) { tensors_.insert_or_assign(id, std::move(tensor)); }

private:
  std::unordered_map<ValueId, Tensor> tensors_;
};

using SharedValues = std::shared_ptr<const Values>;

/// For each value with dynamic axes, a symbol per axis; that of a static axis is empty.
using DynamicAxes = std::unordered_map<ValueId, std::vector<std::string>>;

} // namespace culpa
