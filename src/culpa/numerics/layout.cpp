#include "culpa/numerics/layout.h"

#include <algorithm>
#include <numeric>

namespace culpa {
namespace {

constexpr size_t kMostTransposedAxes = 5;

std::vector<size_t> first_order(size_t rank) {
  std::vector<size_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

} // namespace

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Layout::Layout(const Shape& from, const Shape& to)
    : from_(from), via_(squeezed(from)), to_(to), order_(first_order(via_.size())) {}

std::vector<Layout> Layout::all_between(const Shape& from, const Shape& to) {
  std::vector<Layout> all = {{from, to}};
  for (Layout each(from, to); each.order_.size() <= kMostTransposedAxes &&
                              std::ranges::next_permutation(each.order_).found;)
    all.push_back(each);
  if (squeezed(from) == squeezed(to))
    return all;
  for (Layout each(to, from); each.order_.size() <= kMostTransposedAxes &&
                              std::ranges::next_permutation(each.order_).found;)
    if (!each.keeps_axes())
      all.push_back(each.inverse());
  return all;
}

Layout Layout::transposing(const Shape& from, std::vector<size_t> order) {
  Layout layout(from, from);
  layout.via_ = from;
  layout.order_ = std::move(order);
  layout.to_ = layout.permuted();
  return layout;
}

Layout Layout::inverse() const {
  Layout back = *this;
  std::swap(back.from_, back.to_);
  back.via_ = permuted();
  for (size_t axis = 0; axis < order_.size(); ++axis)
    back.order_[order_[axis]] = axis;
  return back;
}

bool Layout::keeps_order() const { return std::ranges::is_sorted(order_); }

bool Layout::keeps_axes() const {
  return squeezed(via_) == squeezed(from_) && squeezed(permuted()) == squeezed(to_);
}

Shape Layout::permuted() const {
  Shape shape;
  for (const size_t axis : order_)
    shape.push_back(via_[axis]);
  return shape;
}

} // namespace culpa
