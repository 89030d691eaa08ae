// What a vendor implements to run golden tests on a device.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace culpa::golden {

/// An open device, which its destructor releases. Any method may throw.
class Device {
public:
  /// A block of the device's memory: an address, or whatever else stands for one.
  using Memory = void*;

  virtual ~Device() = default;

  /// For the report.
  virtual std::string description() const = 0;
  /// The block must be aligned as kernels expect. Tensors start at multiples of 4,096 within it,
  /// unless they are misaligned on purpose.
  virtual Memory allocate(size_t size) = 0;
  virtual void release(Memory memory) noexcept = 0;
  /// Each copies a whole block, and returns when that is done.
  virtual void upload(Memory to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, Memory from) = 0;
  /// Waits for every kernel, and throws if one has failed.
  virtual void synchronize() = 0;
};

/// One kind of device.
struct Platform {
  /// As in "opencl". Users choose a device with "opencl" or "opencl:1".
  std::string name;
  /// Opens the device of that index. Throws `Error` if there is none.
  std::function<std::unique_ptr<Device>(int index)> open;
  /// Whether a child forked now could open it. Most drivers do not survive a fork once they have
  /// started. If not, the kernel runs in the test's own process, and the report says so.
  std::function<bool()> survives_fork = [] { return true; };
};

/// The CPU and its memory. A block's address is its `Memory`.
Platform host_platform();

} // namespace culpa::golden
