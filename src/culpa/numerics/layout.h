#pragma once

#include "culpa/tensor/tensor.h"

namespace culpa {

/// A way to arrange one tensor's elements as another's: a reshape, a transpose and a reshape.
class Layout {
public:
  /// It keeps the elements in their order. Requires equal counts.
  Layout(const Shape& from, const Shape& to);
  /// Every layout that transposes the axes of either shape. That which keeps the order is first.
  static std::vector<Layout> all_between(const Shape& from, const Shape& to);
  /// It only transposes: axis `i` of the result is axis `order[i]` of `from`.
  static Layout transposing(const Shape& from, std::vector<size_t> order);

  Tensor apply(const Tensor& tensor) const { return in_order(tensor).reshape(to_); }
  /// A view with the elements in the order of `apply`, but not in its shape.
  Tensor in_order(const Tensor& tensor) const { return tensor.reshape(via_).permute(order_); }
  Layout inverse() const;

  const Shape& result() const { return to_; }
  bool keeps_order() const;
  /// Whether no axes are merged or split, apart from those of length one.
  bool keeps_axes() const;
  bool is_identity() const { return keeps_order() && keeps_axes(); }

private:
  Shape permuted() const;

  Shape from_, via_, to_;
  std::vector<size_t> order_;
};

/// The shape without its axes of length one.
Shape squeezed(Shape shape);

} // namespace culpa
