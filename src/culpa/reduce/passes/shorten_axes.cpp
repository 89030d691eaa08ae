#include <algorithm>
#include <numeric>
#include <set>

#include "culpa/reduce/example.h"
#include "culpa/tensor/elements.h"

namespace culpa::reduce {
namespace {

/// Axes of one size: anywhere, or at one position counted from the last.
struct Axes {
  int64_t size;
  std::optional<size_t> from_last;

  bool include(const Tensor& tensor, size_t axis) const {
    return tensor.shape()[axis] == size && (!from_last || *from_last == tensor.rank() - axis);
  }
  auto operator<=>(const Axes&) const = default;
};

/// A copy without gaps, whose axes lie in memory in the same order as before.
Tensor compact(const Tensor& tensor) {
  std::vector<size_t> order(tensor.rank()), back(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t axis) { return tensor.strides()[axis]; });
  for (size_t k = 0; k < order.size(); ++k)
    back[order[k]] = k;
  return tensor.permute(order).contiguous().permute(back);
}

/// Where only some elements are wrong, the part that is kept must hold the worst one.
int64_t first_kept(const Example& example, Axes axes, int64_t length) {
  if (!example.worst)
    return 0;
  const Tensor& result = example.tensor(example.worst->value);
  int64_t start = 0;
  for (size_t axis = 0; axis < result.rank(); ++axis)
    if (axes.include(result, axis))
      start = std::min(unravel(example.worst->index, result.shape())[axis], axes.size - length);
  return start;
}

Example::Edits shortened(const Example& example, Axes axes, int64_t length) {
  const int64_t start = first_kept(example, axes, length);
  Example::Edits edits;
  for (const ValueId id : example.data) {
    Tensor part = example.tensor(id);
    for (size_t axis = 0; axis < part.rank(); ++axis)
      if (axes.include(part, axis))
        part = part.slice(axis, start, start + length);
    if (part.shape() != example.tensor(id).shape())
      edits.emplace_back(id, compact(part));
  }
  // An operand such as a Reshape's shape has to follow.
  for (const ValueId id : example.structure) {
    const Tensor* operand = example.cut.values->find(id);
    if (edits.empty() || !operand || !is_integral(operand->dtype()))
      continue;
    std::vector<int64_t> sizes = to_integers(*operand);
    std::ranges::replace(sizes, axes.size, length);
    Tensor changed(operand->dtype(), operand->shape());
    store(changed, 0, sizes);
    edits.emplace_back(id, std::move(changed));
  }
  return edits;
}

void shorten(Driver<Example>& driver, bool by_position) {
  std::set<Axes, std::greater<>> longest_first;
  for (const ValueId id : driver.best().data) {
    const Shape& shape = driver.best().tensor(id).shape();
    for (size_t axis = 0; axis < shape.size(); ++axis)
      longest_first.insert(
          {shape[axis], by_position ? std::optional(shape.size() - axis) : std::nullopt});
  }
  // The lengths are 1, 2, 3, 4, 8, 16 and so on. By position, only the first two are worth a try.
  for (const Axes axes : longest_first)
    for (int64_t length = 1; length < axes.size && !driver.is_spent();
         length += length < 4 ? 1 : length) {
      const Example::Edits edits = shortened(driver.best(), axes, length);
      if (edits.empty() || driver.attempt(driver.best().with(edits)) ||
          (by_position && length == 2))
        break;
    }
}

} // namespace

void shorten_axes(Driver<Example>& driver) {
  shorten(driver, /*by_position=*/false);
  shorten(driver, /*by_position=*/true);
}

} // namespace culpa::reduce
