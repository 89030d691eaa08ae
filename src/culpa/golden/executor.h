#pragma once

#include <map>

#include "culpa/golden/block.h"
#include "culpa/golden/golden.h"

namespace culpa::golden {

/// One launch, with all the memory that it is given.
struct LaunchRequest {
  /// Requests with the same build share a compiled kernel, which is made for the first of them.
  std::string build;
  Point point;
  std::vector<Block> inputs;
  std::vector<Block> outputs;
  /// Empty, or the name of each output. They are not sent to the kernel's process.
  Strings labels;
};

struct LaunchResult {
  enum class End : uint8_t { Done, Unavailable, CompileError, Crash, Timeout };

  End end = End::Done;
  std::string message;
  /// As the kernel left them.
  std::vector<Block> inputs;
  std::vector<Block> outputs;
  std::optional<Tensors> returned;
  std::string device;
  double seconds = 0;
};

/// Compiles and launches a kernel, in this process or in another.
class Executor {
public:
  virtual ~Executor() = default;
  /// Compiles, where that needs no device.
  virtual LaunchResult prepare(const LaunchRequest& request) = 0;
  virtual LaunchResult launch(const LaunchRequest& request) = 0;
};

/// Compiles and launches a kernel in this process, and holds its device.
class LocalExecutor final : public Executor {
public:
  LocalExecutor(Kernel kernel, Mode mode, int device_index, Strings dynamic_sizes);

  LaunchResult prepare(const LaunchRequest& request) override;
  LaunchResult launch(const LaunchRequest& request) override;

private:
  Launch describe(const LaunchRequest& request) const;
  void run(const LaunchRequest& request, LaunchResult& result, LaunchResult::End& if_thrown);

  Kernel kernel_;
  Mode mode_;
  int device_index_;
  Strings dynamic_sizes_;
  std::unique_ptr<Device> device_;
  /// They may hold parts of the device, so they are destroyed before it.
  std::map<std::string, Launcher> builds_;
};

} // namespace culpa::golden
