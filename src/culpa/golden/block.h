#pragma once

#include "culpa/golden/kernel.h"
#include "culpa/tensor/storage.h"

namespace culpa::golden {

/// What memory holds before a kernel runs. Junk is a large, finite number.
enum class Fill : uint8_t { Poison, Junk, Zeros };

/// The host's copy of a block of a device's memory: one tensor, between two guard zones.
struct Block {
  /// `guard` fills the guard zones, and the gaps of the layout.
  static Block for_input(const Tensor& input, Layout layout, Fill guard);
  static Block for_output(const Tensor& like, Fill fill, Fill guard);

  Tensor tensor() const;
  /// What a kernel did outside the tensor to make `after` of this block. Empty if nothing.
  std::string overrun(const Block& after, std::string_view label) const;
  /// Likewise within it.
  std::string change(const Block& after, std::string_view label) const;

  Buffer buffer;
  std::shared_ptr<Storage> bytes;
};

} // namespace culpa::golden
