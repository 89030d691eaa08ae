#include "culpa/tensor/gather.h"

#include <algorithm>
#include <cassert>
#include <cstring>

#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

struct Axis {
  int64_t size;
  int64_t stride;
};

/// Part of a tensor, at `offset` elements from its first.
struct Matrix {
  int64_t offset;
  Axis rows;
  Axis columns;
};

/// The fewest axes, but at least two, that visit the same elements. The innermost comes first.
std::vector<Axis> merge_axes(const Tensor& tensor) {
  std::vector<Axis> axes;
  for (size_t i = tensor.rank(); i-- > 0;) {
    const Axis axis{tensor.shape()[i], tensor.strides()[i]};
    if (axis.size == 1)
      continue;
    if (!axes.empty() && axis.stride == axes.back().size * axes.back().stride)
      axes.back().size *= axis.size;
    else
      axes.push_back(axis);
  }
  axes.resize(std::max<size_t>(axes.size(), 2), {1, 0});
  return axes;
}

int64_t offset_of(std::span<const Axis> axes, int64_t position) {
  int64_t offset = 0;
  for (const Axis& axis : axes) {
    offset += position % axis.size * axis.stride;
    position /= axis.size;
  }
  return offset;
}

/// As many whole rows as start at `first` and fit in `count`, or else part of one row.
Matrix matrix_at(std::span<const Axis> axes, int64_t first, int64_t count) {
  Matrix matrix{offset_of(axes, first), axes[1], axes[0]};
  const int64_t width = axes[0].size, height = axes[1].size, column = first % width;
  matrix.columns.size = std::min(width - column, count);
  matrix.rows.size =
      matrix.columns.size < width ? 1 : std::min(height - first / width % height, count / width);
  return matrix;
}

template <int64_t Size>
void copy_matrix(const std::byte* data, Matrix matrix, std::byte* items) {
  const auto [offset, rows, columns] = matrix;
  data += offset * Size;
  if (columns.stride == 1) {
    for (int64_t row = 0; row < rows.size; ++row)
      std::memcpy(items + row * columns.size * Size, data + row * rows.stride * Size,
                  columns.size * Size);
    return;
  }
  // In a transposed matrix each column has cache lines of its own. A narrow strip of columns keeps
  // them cached from one row to the next.
  constexpr int64_t strip = 16;
  for (int64_t left = 0; left < columns.size; left += strip) {
    const int64_t right = std::min(left + strip, columns.size);
    for (int64_t row = 0; row < rows.size; ++row)
      for (int64_t column = left; column < right; ++column)
        std::memcpy(items + (row * columns.size + column) * Size,
                    data + (row * rows.stride + column * columns.stride) * Size, Size);
  }
}

void unpack_matrix(const Tensor& tensor, Matrix matrix, std::byte* items) {
  const std::byte* bytes = tensor.storage()->data();
  const int64_t origin = static_cast<int64_t>(tensor.bit_offset() / 4) + matrix.offset;
  for (int64_t row = 0; row < matrix.rows.size; ++row)
    for (int64_t column = 0; column < matrix.columns.size; ++column) {
      const int64_t nibble = origin + row * matrix.rows.stride + column * matrix.columns.stride;
      *items++ = bytes[nibble / 2] >> (nibble % 2 * 4) & std::byte{0x0f};
    }
}

void gather_matrix(const Tensor& tensor, Matrix matrix, std::byte* items) {
  switch (bit_width(tensor.dtype())) {
  case 4:
    return unpack_matrix(tensor, matrix, items);
  case 8:
    return copy_matrix<1>(tensor.data(), matrix, items);
  case 16:
    return copy_matrix<2>(tensor.data(), matrix, items);
  case 32:
    return copy_matrix<4>(tensor.data(), matrix, items);
  case 64:
    return copy_matrix<8>(tensor.data(), matrix, items);
  default:
    return copy_matrix<16>(tensor.data(), matrix, items);
  }
}

void put_nibble(std::byte* bytes, int64_t position, std::byte item) {
  const int64_t shift = position % 2 * 4;
  const std::byte mask = std::byte{0x0f} << shift;
  bytes[position / 2] = (bytes[position / 2] & ~mask) | (item << shift & mask);
}

} // namespace

void gather(const Tensor& tensor, int64_t first, int64_t count, std::byte* items) {
  assert(first >= 0 && first + count <= tensor.size());
  const std::vector<Axis> axes = merge_axes(tensor);
  for (int64_t done = 0; done < count;) {
    const Matrix matrix = matrix_at(axes, first + done, count - done);
    gather_matrix(tensor, matrix, items + done * item_size(tensor.dtype()));
    done += matrix.rows.size * matrix.columns.size;
  }
}

void pack(const std::byte* items, int64_t first, int64_t count, Tensor& tensor) {
  assert(bit_width(tensor.dtype()) == 4 && tensor.is_contiguous());
  std::byte* bytes = tensor.mutable_data();
  for (int64_t nibble = first; nibble < first + count; ++nibble)
    put_nibble(bytes, nibble, *items++);
}

Tensor view_items(std::shared_ptr<Storage> storage, size_t byte_offset, DType dtype, Shape shape,
                  Strides strides) {
  if (strides.empty())
    strides = contiguous_strides(shape);
  if (bit_width(dtype) == 4)
    for (int64_t& stride : strides)
      stride *= 2;
  return {std::move(storage), byte_offset, dtype, std::move(shape), std::move(strides)};
}

std::shared_ptr<Storage> items_of(const Tensor& tensor) {
  const size_t size = tensor.size() * item_size(tensor.dtype());
  if (tensor.is_contiguous() && bit_width(tensor.dtype()) != 4)
    return Storage::borrow(tensor.data(), size, tensor.storage());
  auto items = Storage::allocate(size);
  gather(tensor, 0, tensor.size(), items->mutable_data());
  return items;
}

void assign(Tensor& to, const Tensor& from) {
  assert(to.dtype() == from.dtype() && to.shape() == from.shape());
  const bool is_packed = bit_width(to.dtype()) == 4;
  if (to.is_contiguous() && !is_packed)
    return gather(from, 0, from.size(), to.mutable_data());
  const std::shared_ptr<Storage> items = items_of(from);
  const std::vector<Axis> axes = merge_axes(to);
  const auto width = static_cast<int64_t>(item_size(to.dtype()));
  std::byte* bytes = to.storage()->mutable_data();
  for (int64_t index = 0; index < to.size(); ++index) {
    const int64_t bit =
        static_cast<int64_t>(to.bit_offset()) + offset_of(axes, index) * bit_width(to.dtype());
    const std::byte* item = items->data() + index * width;
    if (is_packed)
      put_nibble(bytes, bit / 4, *item);
    else
      std::memcpy(bytes + bit / 8, item, width);
  }
}

bool has_negative_stride(const Tensor& tensor) {
  return std::ranges::any_of(tensor.strides(), [](int64_t stride) { return stride < 0; });
}

Tensor span_view(const Tensor& tensor) {
  int64_t last = 0;
  for (size_t axis = 0; axis < tensor.rank(); ++axis)
    last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
  return {
      tensor.storage(), tensor.bit_offset() / 8, tensor.dtype(), {tensor.size() ? last + 1 : 0}};
}

} // namespace culpa
