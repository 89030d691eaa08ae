#include "culpa/tensor/tensor.h"

#include <algorithm>
#include <cassert>
#include <limits>

#include <fmt/format.h>

#include "culpa/support/error.h"
#include "culpa/support/text.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

/// Leaves room to count the bits of the widest format.
constexpr int64_t max_elements = std::numeric_limits<int64_t>::max() / 128;

bool stays_in_storage(const Tensor& view) {
  if (view.size() == 0)
    return true;
  const int width = bit_width(view.dtype());
  auto room_before = static_cast<int64_t>(view.bit_offset() / width);
  auto room_after = static_cast<int64_t>((view.storage()->size() * 8 - view.bit_offset()) / width);
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(view.shape()[axis] - 1, view.strides()[axis], &reach) ||
        reach < -room_before || reach >= room_after)
      return false;
    room_before += std::min<int64_t>(reach, 0);
    room_after -= std::max<int64_t>(reach, 0);
  }
  return room_after > 0;
}

} // namespace

Tensor::Tensor() : Tensor(DType::Float32, {0}) {}

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), strides_(contiguous_strides(shape_)),
      size_(element_count(shape_)) {
  storage_ = Storage::allocate(byte_size());
}

Tensor::Tensor(std::shared_ptr<Storage> storage, size_t byte_offset, DType dtype, Shape shape,
               Strides strides)
    : storage_(std::move(storage)), bit_offset_(byte_offset * 8), dtype_(dtype),
      shape_(std::move(shape)),
      strides_(strides.empty() ? contiguous_strides(shape_) : std::move(strides)),
      size_(element_count(shape_)) {
  if (strides_.size() != rank())
    throw Error("{} needs {} strides, but has {}", describe(*this), rank(), strides_.size());
  if (byte_offset > storage_->size() || !stays_in_storage(*this))
    throw Error("{} at byte {}, with strides [{}], does not fit in {} bytes", describe(*this),
                byte_offset, fmt::join(strides_, ", "), storage_->size());
}

size_t Tensor::byte_size() const { return (size_ * bit_width(dtype_) + 7) / 8; }

bool Tensor::is_contiguous() const {
  if (size_ == 0)
    return true;
  int64_t stride = 1;
  for (size_t axis = rank(); axis-- > 0; stride *= shape_[axis])
    if (shape_[axis] != 1 && strides_[axis] != stride)
      return false;
  return bit_offset_ % 8 == 0;
}

const std::byte* Tensor::data() const { return storage_->data() + bit_offset_ / 8; }

std::byte* Tensor::mutable_data() { return storage_->mutable_data() + bit_offset_ / 8; }

std::string_view Tensor::bytes() const {
  assert(is_contiguous());
  return storage_->bytes().substr(bit_offset_ / 8, byte_size());
}

Tensor Tensor::contiguous() const {
  if (is_contiguous())
    return *this;
  Tensor copy(dtype_, shape_);
  copy.nesting_ = nesting_;
  if (bit_width(dtype_) == 4)
    pack(items_of(*this)->data(), 0, size_, copy);
  else
    gather(*this, 0, size_, copy.mutable_data());
  return copy;
}

Tensor Tensor::slice(size_t axis, int64_t start, int64_t stop) const {
  assert(axis < rank() && 0 <= start && start <= stop && stop <= shape_[axis]);
  Tensor view = with_nesting("");
  view.shape_[axis] = stop - start;
  view.size_ = element_count(view.shape_);
  if (view.size_ > 0)
    view.bit_offset_ += start * strides_[axis] * bit_width(dtype_);
  return view;
}

Tensor Tensor::permute(std::span<const size_t> order) const {
  assert(order.size() == rank());
  Tensor view = with_nesting("");
  for (size_t axis = 0; axis < rank(); ++axis) {
    view.shape_[axis] = shape_[order[axis]];
    view.strides_[axis] = strides_[order[axis]];
  }
  return view;
}

Tensor Tensor::reshape(Shape shape) const {
  if (element_count(shape) != size_)
    throw Error("cannot reshape {} to [{}]", describe(*this), fmt::join(shape, ", "));
  Tensor view = with_nesting("").contiguous();
  view.strides_ = contiguous_strides(shape);
  view.shape_ = std::move(shape);
  return view;
}

Tensor Tensor::with_nesting(std::string nesting) const {
  Tensor view = *this;
  view.nesting_ = nesting.empty() ? nullptr : std::make_shared<std::string>(std::move(nesting));
  return view;
}

int64_t element_count(const Shape& shape) {
  // An empty tensor's other sizes are bounded too, since its strides are their products.
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0)
      throw Error("the shape [{}] has a negative size", fmt::join(shape, ", "));
    if (size > max_elements / count)
      throw Error("the shape [{}] has too many elements", fmt::join(shape, ", "));
    count *= std::max<int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Strides contiguous_strides(const Shape& shape) {
  element_count(shape); // Throws where the products below would overflow.
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  return strides;
}

std::vector<int64_t> unravel(int64_t index, const Shape& shape) {
  std::vector<int64_t> coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    coordinates[axis] = index % shape[axis];
  return coordinates;
}

std::string describe(DType dtype, const Shape& shape) {
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(shape, ", "));
}

std::string describe(const Tensor& tensor) {
  constexpr size_t longest_nesting = 120;
  const std::string type = describe(tensor.dtype(), tensor.shape());
  return tensor.is_nested() ? type + " as " + shorten(tensor.nesting(), longest_nesting) : type;
}

} // namespace culpa
