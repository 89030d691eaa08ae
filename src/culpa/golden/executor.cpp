#include "culpa/golden/executor.h"

#include "culpa/support/cancellation.h"

namespace culpa::golden {
namespace {

using End = Outcome::End;

/// The blocks of one launch on the device, which are released however it ends.
class Lease {
public:
  explicit Lease(Device& device) : device_(device) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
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

/// `work` keeps its second argument at what an exception would mean just then.
Outcome attempt(const std::function<void(Outcome&, End&)>& work) {
  Outcome outcome;
  End if_thrown = End::Crash;
  try {
    work(outcome, if_thrown);
    return outcome;
  } catch (const Cancelled&) {
    throw;
  } catch (const Unavailable& error) {
    return {End::Unavailable, error.what()};
  } catch (const std::exception& error) {
    return {.end = if_thrown, .message = error.what(), .device = outcome.device};
  } catch (...) {
    return {if_thrown, "it threw something that is no std::exception"};
  }
}

} // namespace

LocalExecutor::LocalExecutor(Kernel kernel, Mode mode, int device_index, Strings dynamic_sizes)
    : kernel_(std::move(kernel)), mode_(mode), device_index_(device_index),
      dynamic_sizes_(std::move(dynamic_sizes)) {}

Launch LocalExecutor::describe(const LaunchRequest& order) const {
  return {.point = order.point,
          .inputs = on_host(order.inputs),
          .outputs = on_host(order.outputs),
          .dynamic_sizes = dynamic_sizes_,
          .device_index = device_index_};
}

Outcome LocalExecutor::prepare(const LaunchRequest& order) {
  return attempt([&](Outcome&, End& if_thrown) {
    if_thrown = End::CompileError;
    if (mode_ != Mode::JustInTime && !builds_.contains(order.build))
      builds_.emplace(order.build, kernel_.compile(describe(order)));
  });
}

Outcome LocalExecutor::launch(const LaunchRequest& order) {
  return attempt([&](Outcome& outcome, End& if_thrown) { run(order, outcome, if_thrown); });
}

void LocalExecutor::run(const LaunchRequest& order, Outcome& outcome, End& if_thrown) {
  if_thrown = End::Unavailable;
  if (!device_)
    device_ = kernel_.platform.open(device_index_);
  outcome.device = device_->description();
  Launch launch = describe(order);
  launch.device = device_.get();
  Lease lease(*device_);
  lease.upload(order.inputs, launch.inputs);
  lease.upload(order.outputs, launch.outputs);

  if_thrown = End::CompileError;
  if (!builds_.contains(order.build))
    builds_.emplace(order.build, kernel_.compile(launch));

  if_thrown = End::Crash;
  const Clock::time_point start = Clock::now();
  builds_.at(order.build)(launch);
  device_->synchronize();
  outcome.seconds = seconds_since(start);
  outcome.inputs = lease.download(order.inputs);
  outcome.outputs = lease.download(order.outputs);
  // A result may be a view of an input, whose memory is about to go.
  if (launch.returned)
    for (Tensor& result : outcome.returned.emplace(std::move(*launch.returned)))
      result = Block::for_input(result, Layout::Contiguous, Fill::Zeros).tensor();
}

} // namespace culpa::golden
