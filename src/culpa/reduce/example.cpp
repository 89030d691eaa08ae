#include "culpa/reduce/example.h"

#include <algorithm>

#include "culpa/numerics/judge.h"
#include "culpa/tensor/elements.h"

namespace culpa::reduce {

Example::Example(const Graph& graph, Cut failing, std::optional<Element> worst_element)
    : cut(std::move(failing)), worst(worst_element), structure(static_operands(graph, cut)) {
  for (const std::vector<ValueId>* group : {&cut.inputs, &cut.constants})
    for (const ValueId id : *group)
      if (cut.values->find(id) && !tensor(id).is_nested() && std::ranges::count(structure, id) == 0)
        data.push_back(id);
}

Example Example::with(const Edits& edits) const {
  auto values = std::make_shared<Values>(*cut.values);
  for (const auto& [id, replacement] : edits)
    values->set(id, replacement);
  Example edited = *this;
  edited.cut.values = std::move(values);
  return edited;
}

Tensor mapped(const Tensor& tensor, const std::function<double(double, size_t)>& change) {
  std::vector<double> values = to_doubles(tensor);
  for (size_t k = 0; k < values.size(); ++k)
    values[k] = change(values[k], k);
  return make_tensor(tensor.dtype(), tensor.shape(), values);
}

Tensor filled(const Tensor& like, double value) {
  return mapped(like, [=](double, size_t) { return value; });
}

Tensor counting(const Tensor& like) {
  return mapped(like, [](double, size_t k) { return static_cast<double>(k % 7 + 1); });
}

bool is_plain(const Tensor& tensor) {
  return tensor.size() > 1 &&
         (identical(tensor, filled(tensor, 1)) || identical(tensor, counting(tensor)));
}

} // namespace culpa::reduce
