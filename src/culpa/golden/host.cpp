#include "culpa/golden/host.h"

#include <algorithm>
#include <cstring>
#include <map>

#include <sys/mman.h>

#include "culpa/golden/kernel.h"
#include "culpa/support/machine.h"

namespace culpa::golden {
namespace {

constexpr size_t kFence = size_t{16} << 20;

class Host final : public Device {
public:
  std::string description() const override { return describe_cpu(); }

  Memory allocate(size_t size) override {
    const std::shared_ptr<Storage> block = fenced_storage(size);
    return blocks_.emplace(block->mutable_data(), block).first->first;
  }
  void release(Memory memory) noexcept override { blocks_.erase(memory); }
  void upload(Memory to, std::span<const std::byte> from) override {
    std::ranges::copy(from, static_cast<std::byte*>(to));
  }
  void download(std::span<std::byte> to, Memory from) override {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.data());
  }
  void synchronize() override {}

private:
  std::map<Memory, std::shared_ptr<Storage>> blocks_;
};

} // namespace

std::shared_ptr<Storage> fenced_storage(size_t size) {
  const size_t whole = size + 2 * kFence;
  void* start = ::mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    throw Unavailable("cannot allocate {} bytes: {}", size, std::strerror(errno));
  std::shared_ptr<void> mapping(start, [whole](void* held) { ::munmap(held, whole); });
  std::byte* data = static_cast<std::byte*>(start) + kFence;
  if (::mprotect(data, size, PROT_READ | PROT_WRITE) != 0)
    throw Unavailable("cannot allocate {} bytes: {}", size, std::strerror(errno));
  return Storage::lend(data, size, std::move(mapping));
}

Platform host_platform() {
  return {"host", [](int index) {
            if (index != 0)
              throw Unavailable("there is no device host:{}; expected host", index);
            return std::make_unique<Host>();
          }};
}

Kernel host(Launcher function) {
  return {.compile = [function = std::move(function)](const Launch&) { return function; },
          .is_compiled = false};
}

} // namespace culpa::golden
