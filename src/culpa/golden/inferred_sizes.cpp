#include "culpa/golden/inferred_sizes.h"

#include <algorithm>
#include <map>

#include "culpa/tensor/gather.h"

namespace culpa::golden {
namespace {

Tensor resized(const Tensor& tensor, size_t axis, int64_t length) {
  const int64_t given = tensor.shape()[axis];
  if (length == given)
    return tensor;
  Shape shape = tensor.shape();
  shape[axis] = length;
  Tensor result(tensor.dtype(), shape);
  for (int64_t start = 0; start < length; start += given) {
    Tensor part = result.slice(axis, start, std::min(start + given, length));
    assign(part, tensor.slice(axis, 0, part.shape()[axis]));
  }
  return result;
}

/// The kernel knows nothing of these sizes, and must not be handed them as arguments.
Kernel without_sizes(Kernel kernel) {
  kernel.compile = [compile = std::move(kernel.compile)](Launch example) -> Launcher {
    example.point.sizes.clear();
    return [launcher = compile(example)](Launch& launch) {
      launch.point.sizes.clear();
      launcher(launch);
    };
  };
  return kernel;
}

} // namespace

void infer_sizes(Test& test, const Tensors& inputs) {
  struct Use {
    size_t input, axis, size;
  };
  std::vector<Use> uses;
  std::map<std::pair<int64_t, bool>, size_t> known;
  for (size_t k = 0; k < inputs.size(); ++k)
    for (size_t axis = 0; axis < inputs[k].rank(); ++axis) {
      const int64_t length = inputs[k].shape()[axis];
      const bool is_dynamic =
          !test.dynamic_inputs.empty() && std::ranges::count(test.dynamic_inputs[k], axis) > 0;
      if (length < (is_dynamic ? 1 : 2))
        continue;
      const auto [entry, is_new] = known.try_emplace({length, is_dynamic}, known.size());
      if (is_new)
        test.sizes.push_back({fmt::format("d{}", entry->second), length, {}, 1, 1});
      uses.push_back({k, axis, entry->second});
    }

  test.inputs = [uses, make = std::move(test.inputs)](Point& point) {
    Tensors tensors = make(point);
    for (const auto& [input, axis, size] : uses) {
      if (input >= tensors.size() || axis >= tensors[input].rank() ||
          tensors[input].shape()[axis] == 0)
        throw Error("the inputs change their shapes from one call to the next");
      tensors[input] = resized(tensors[input], axis, point.sizes[size].value);
    }
    return tensors;
  };
  test.kernel = without_sizes(std::move(test.kernel));
}

} // namespace culpa::golden
