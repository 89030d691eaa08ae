#include "culpa/tensor/npy.h"

#include <algorithm>

#include "culpa/support/error.h"
#include "culpa/support/file.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/npy_header.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

Strides strides_of(const NpyHeader& header) {
  if (!header.is_column_major)
    return contiguous_strides(header.shape);
  const Strides reversed = contiguous_strides({header.shape.rbegin(), header.shape.rend()});
  return {reversed.rbegin(), reversed.rend()};
}

std::shared_ptr<Storage> swap_bytes(const std::byte* data, size_t size, size_t width) {
  auto swapped = Storage::allocate(size);
  std::byte* destination = swapped->mutable_data();
  for (size_t at = 0; at < size; at += width)
    std::reverse_copy(data + at, data + at + width, destination + at);
  return swapped;
}

} // namespace

Tensor view_npy(const std::shared_ptr<Storage>& storage, size_t offset, size_t size,
                const RawDType& raw_dtype) {
  const NpyHeader header = parse_npy_header(storage->bytes().substr(offset, size), raw_dtype);
  const size_t data_offset = offset + header.size;
  const size_t data_size = element_count(header.shape) * item_size(header.dtype);
  if (data_size > size - header.size)
    throw Error("the data is cut short: {} needs {} bytes, found {}",
                describe(header.dtype, header.shape), data_size, size - header.size);
  if (!header.is_big_endian)
    return view_items(storage, data_offset, header.dtype, header.shape, strides_of(header));
  const size_t width = item_size(component_of(header.dtype));
  return view_items(swap_bytes(storage->data() + data_offset, data_size, width), 0, header.dtype,
                    header.shape, strides_of(header));
}

Tensor read_npy(const fs::path& path, std::optional<DType> raw_dtype) {
  const auto file = Storage::map(path);
  try {
    return view_npy(file, 0, file->size(), [&] { return raw_dtype; });
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", path.string(), error.what());
  }
}

std::string npy_bytes(const Tensor& tensor) {
  return format_npy_header(tensor.dtype(), tensor.shape()).append(items_of(tensor)->bytes());
}

void write_npy(const fs::path& path, const Tensor& tensor) {
  const auto items = items_of(tensor);
  // The tensor may be a mapping of this very file, which truncating would pull from under it.
  if (std::error_code ignored; fs::equivalent(path, tensor.storage()->file(), ignored))
    fs::remove(path, ignored);
  FileWriter file(path);
  file.write(format_npy_header(tensor.dtype(), tensor.shape()));
  file.write(items->bytes());
}

} // namespace culpa
