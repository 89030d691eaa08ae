#pragma once

#include <optional>

#include "culpa/golden/device.h"
#include "culpa/golden/point.h"
#include "culpa/support/error.h"

namespace culpa::golden {

/// A tensor in a device's memory.
struct Buffer {
  /// The address of the first element. Requires that `memory` is an address.
  template <typename T>
  T* data() const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(memory) + offset);
  }

  Device::Memory memory = nullptr;
  /// Where the first element lies in the block, and the block's size, in bytes.
  size_t offset = 0;
  size_t block_size = 0;
  DType dtype = DType::Float32;
  Shape shape;
  /// In elements. 4-bit elements are packed two to a byte, low half first.
  Strides strides;
};

/// The arguments of one call of a kernel, or the example that it is compiled for.
struct Launch {
  Point point;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// The sizes that change between the calls of one compiled kernel.
  std::vector<std::string> dynamic_sizes;
  /// Null while compiling ahead of time. The buffers are then in the host's memory.
  Device* device = nullptr;
  /// Which of the platform's devices it is for.
  int device_index = 0;
  /// A kernel that makes its own results, in place of filling `outputs`, puts them here.
  std::optional<Tensors> returned;
};

/// A compiler or a device that a test needs is not there, or the test asks what it cannot do. That
/// is no fault of the kernel.
class Unavailable : public Error {
  using Error::Error;
};

/// Starts a compiled kernel. An exception counts as a crash, except for `Unavailable`.
using Launcher = std::function<void(Launch&)>;

struct Kernel {
  Platform platform = host_platform();
  /// An exception counts as a compile error, except for `Unavailable`.
  std::function<Launcher(const Launch& example)> compile;
  /// False if `compile` does no work, so that compiling alone shows nothing.
  bool is_compiled = true;
};

/// A function that runs on the CPU.
Kernel host(Launcher function);

} // namespace culpa::golden
