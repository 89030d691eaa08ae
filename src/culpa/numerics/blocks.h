#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "culpa/tensor/elements.h"

namespace culpa {

/// A run of real numbers, short enough to stay in the cache.
struct Block {
  static constexpr size_t kCapacity = 1024;
  using Buffer = std::array<double, kCapacity>;

  int64_t first = 0;
  size_t size = 0;

  Buffer read(const Tensor& tensor) const {
    Buffer buffer;
    load(tensor, first, std::span(buffer.data(), size));
    return buffer;
  }
  void write(Tensor& tensor, const Buffer& buffer) const {
    store(tensor, first, std::span(buffer.data(), size));
  }
};

template <typename Visit>
void for_each_block(const Tensor& tensor, Visit visit) {
  const int64_t count = real_count(tensor);
  for (int64_t first = 0; first < count; first += Block::kCapacity)
    visit(Block{first, std::min<size_t>(count - first, Block::kCapacity)});
}

} // namespace culpa
