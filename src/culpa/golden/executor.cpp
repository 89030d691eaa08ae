#include "culpa/golden/executor.h"

#include "culpa/support/cancellation.h"

namespace culpa::golden {
namespace {

using End = LaunchResult::End;

/// The blocks of one launch on the device, which are released however it ends.
class DeviceBlocks {
public:
  explicit DeviceBlocks(Device& device) : device_(device) {}
  DeviceBlocks(const DeviceBlocks&) = delete;
  DeviceBlocks& operator=(const DeviceBlocks&) = delete;
  ~DeviceBlocks() {
    for (const Device::Memory memory : held_)
      device_.release(memory);
  }

  void upload(const std::vector<Block>& blocks, std::vector<Buffer>& buffers) {
    for (size_t k = 0; k < blocks.size(); ++k) {
      const Storage& bytes = *blocks[k].bytes;
      buffers[k].memory = held_.emplace_back(device_.allocate(bytes.size()));
      device_.upload(buffers[k].memory, {bytes.data(), bytes.size()});
    }
  }

  /// Requires the order in which they were uploaded.
  std::vector<Block> download(std::vector<Block> blocks) {
    for (Block& block : blocks) {
      block.bytes = Storage::allocate(block.bytes->size());
      device_.download({block.bytes->mutable_data(), block.bytes->size()}, held_[downloaded_++]);
    }
    return blocks;
  }

private:
  Device& device_;
  std::vector<Device::Memory> held_;
  size_t downloaded_ = 0;
};

std::vector<Buffer> on_host(const std::vector<Block>& blocks) {
  std::vector<Buffer> buffers;
  for (const Block& block : blocks)
    buffers.emplace_back(block.buffer).memory = block.bytes->mutable_data();
  return buffers;
}

/// Turns an exception into a result. As `work` goes on, it sets its second argument to the kind of
/// failure that an exception would be at that step.
LaunchResult attempt(const std::function<void(LaunchResult&, End&)>& work) {
  LaunchResult result;
  End if_thrown = End::Crash;
  try {
    work(result, if_thrown);
    return result;
  } catch (const Cancelled&) {
    throw;
  } catch (const Unavailable& error) {
    return {End::Unavailable, error.what()};
  } catch (const std::exception& error) {
    return {.end = if_thrown, .message = error.what(), .device = result.device};
  } catch (...) {
    return {if_thrown, "it threw something that is no std::exception"};
  }
}

} // namespace

LocalExecutor::LocalExecutor(Kernel kernel, Mode mode, int device_index, Strings dynamic_sizes)
    : kernel_(std::move(kernel)), mode_(mode), device_index_(device_index),
      dynamic_sizes_(std::move(dynamic_sizes)) {}

Launch LocalExecutor::describe(const LaunchRequest& request) const {
  return {.point = request.point,
          .inputs = on_host(request.inputs),
          .outputs = on_host(request.outputs),
          .dynamic_sizes = dynamic_sizes_,
          .device_index = device_index_};
}

LaunchResult LocalExecutor::prepare(const LaunchRequest& request) {
  return attempt([&](LaunchResult&, End& if_thrown) {
    if_thrown = End::CompileError;
    if (mode_ != Mode::JustInTime && !builds_.contains(request.build))
      builds_.emplace(request.build, kernel_.compile(describe(request)));
  });
}

LaunchResult LocalExecutor::launch(const LaunchRequest& request) {
  return attempt([&](LaunchResult& result, End& if_thrown) { run(request, result, if_thrown); });
}

void LocalExecutor::run(const LaunchRequest& request, LaunchResult& result, End& if_thrown) {
  if_thrown = End::Unavailable;
  if (!device_)
    device_ = kernel_.platform.open(device_index_);
  result.device = device_->description();
  Launch launch = describe(request);
  launch.device = device_.get();
  DeviceBlocks blocks(*device_);
  blocks.upload(request.inputs, launch.inputs);
  blocks.upload(request.outputs, launch.outputs);

  if_thrown = End::CompileError;
  if (!builds_.contains(request.build))
    builds_.emplace(request.build, kernel_.compile(launch));

  if_thrown = End::Crash;
  const Clock::time_point start = Clock::now();
  builds_.at(request.build)(launch);
  device_->synchronize();
  result.seconds = seconds_since(start);
  result.inputs = blocks.download(request.inputs);
  result.outputs = blocks.download(request.outputs);
  // A result may be a view of an input, whose memory is about to go.
  if (launch.returned)
    for (Tensor& tensor : result.returned.emplace(std::move(*launch.returned)))
      tensor = Block::for_input(tensor, Layout::Contiguous, Fill::Zeros).tensor();
}

} // namespace culpa::golden
