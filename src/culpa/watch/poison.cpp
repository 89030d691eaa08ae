#include "culpa/watch/poison.h"

#include <cmath>
#include <cstring>

#include "culpa/tensor/elements.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

uint64_t poison_bits(DType component) {
  switch (component) {
  case DType::Float16:
    return 0x7da5;
  case DType::BFloat16:
    return 0x7fa5;
  case DType::Float32:
    return 0x7fa5a5a5;
  case DType::Float64:
    return 0x7ff5a5a5a5a5a5a5;
  default:
    if (bit_width(component) == 4)
      return 0x5;
    if (is_float(component))
      return std::to_integer<uint64_t>(*make_tensor(component, {}, {NAN}).data());
    return 0xa5a5a5a5a5a5a5a5;
  }
}

} // namespace

std::vector<std::byte> poison_of(DType dtype) {
  const uint64_t bits = poison_bits(component_of(dtype));
  const size_t width = item_size(component_of(dtype));
  std::vector<std::byte> item(item_size(dtype));
  for (size_t at = 0; at < item.size(); at += width)
    std::memcpy(&item[at], &bits, width);
  return item;
}

void poison(Tensor& tensor) {
  const std::vector<std::byte> item = poison_of(tensor.dtype());
  const Tensor one = view_items(Storage::borrow(item.data(), item.size()), 0, tensor.dtype(),
                                tensor.shape(), Strides(tensor.rank(), 0));
  assign(tensor, one);
}

int64_t count_unwritten(const Tensor& actual, const Tensor& expected) {
  const std::vector<std::byte> item = poison_of(actual.dtype());
  const std::shared_ptr<Storage> got = items_of(actual), wanted = items_of(expected);
  const auto is_poison = [&](const Storage& items, int64_t index) {
    return std::memcmp(items.data() + index * item.size(), item.data(), item.size()) == 0;
  };
  int64_t unwritten = 0;
  for (int64_t index = 0; index < actual.size(); ++index)
    unwritten += is_poison(*got, index) && !is_poison(*wanted, index);
  return unwritten;
}

} // namespace culpa
