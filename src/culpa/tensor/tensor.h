#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "culpa/tensor/dtype.h"

namespace culpa {

class Storage;

using Shape = std::vector<int64_t>;
/// Steps between neighbours along each axis, in elements. They may be zero or negative.
using Strides = std::vector<int64_t>;

/// A strided view of shared storage. Copying a tensor copies no elements.
///
/// 4-bit elements are packed two to a byte, low half first, and strides count them all the same.
/// So an array that spends a byte on each, as ml_dtypes does, is a view with doubled strides.
class Tensor {
public:
  /// An empty float32 vector.
  Tensor();
  /// Zeroed, contiguous and writable.
  Tensor(DType dtype, Shape shape);
  /// A view whose first element is `byte_offset` bytes into `storage`; with no strides, a
  /// contiguous one. Throws `Error` if a size is negative or the view leaves the storage.
  Tensor(std::shared_ptr<Storage> storage, size_t byte_offset, DType dtype, Shape shape,
         Strides strides = {});

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  size_t rank() const { return shape_.size(); }
  /// The number of elements.
  int64_t size() const { return size_; }
  /// The bytes that the elements take when contiguous.
  size_t byte_size() const;
  bool is_contiguous() const;

  const std::shared_ptr<Storage>& storage() const { return storage_; }
  /// Where the first element lies in the storage, in bits.
  size_t bit_offset() const { return bit_offset_; }
  /// The byte that holds the first element. It need not be aligned.
  const std::byte* data() const;
  /// Requires writable storage.
  std::byte* mutable_data();
  /// Requires a contiguous tensor.
  std::string_view bytes() const;

  /// This tensor if it is contiguous, else a row-major copy.
  Tensor contiguous() const;
  /// A view of positions [start, stop) along `axis`.
  Tensor slice(size_t axis, int64_t start, int64_t stop) const;
  /// A view whose axis `i` is this tensor's axis `order[i]`.
  Tensor permute(std::span<const size_t> order) const;
  /// The same elements, in row-major order, under another shape of equal size.
  Tensor reshape(Shape shape) const;

  /// Empty, unless the tensor holds the elements of a sequence, a map or an optional, in order.
  /// Then it is JSON that says how they are arranged. A slice or a reshaped view has none.
  std::string_view nesting() const { return nesting_ ? *nesting_ : std::string_view(); }
  bool is_nested() const { return nesting_ != nullptr; }
  Tensor with_nesting(std::string nesting) const;

private:
  std::shared_ptr<Storage> storage_;
  size_t bit_offset_ = 0;
  DType dtype_ = DType::Float32;
  Shape shape_;
  Strides strides_;
  int64_t size_ = 0;
  std::shared_ptr<const std::string> nesting_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

/// Throws `Error` if a size is negative, or if the bits of so many elements could not be counted.
int64_t element_count(const Shape& shape);
Strides contiguous_strides(const Shape& shape);
/// The coordinates of the element at row-major position `index`.
std::vector<int64_t> unravel(int64_t index, const Shape& shape);

/// As in "float32[2, 3]".
std::string describe(DType dtype, const Shape& shape);
std::string describe(const Tensor& tensor);

} // namespace culpa
