// Moves elements between tensors and plain arrays of items, without converting them. An item takes
// `item_size` bytes, so a 4-bit element has a byte to itself, as in ml_dtypes.
#pragma once

#include "culpa/tensor/tensor.h"

namespace culpa {

/// Copies `count` elements, from row-major position `first` on, to `items`.
void gather(const Tensor& tensor, int64_t first, int64_t count, std::byte* items);

/// The reverse of `gather`, for a contiguous, writable tensor of a 4-bit format.
void pack(const std::byte* items, int64_t first, int64_t count, Tensor& tensor);

/// A view of an array of items. Strides count items, and default to row-major order.
Tensor view_items(std::shared_ptr<Storage> storage, size_t byte_offset, DType dtype, Shape shape,
                  Strides strides = {});

/// The tensor's elements as a row-major array of items, copied only if they are not one already.
std::shared_ptr<Storage> items_of(const Tensor& tensor);

/// Copies the elements of `from` into a writable tensor of the same type, whatever its strides.
void assign(Tensor& to, const Tensor& from);

bool has_negative_stride(const Tensor& tensor);
/// A vector of all that lies from a tensor's first element to its last, gaps included. Requires
/// whole bytes, and that no stride is negative.
Tensor span_view(const Tensor& tensor);

} // namespace culpa
