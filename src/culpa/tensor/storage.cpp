#include "culpa/tensor/storage.h"

#include <cassert>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include <sys/mman.h>
#include <sys/stat.h>

#include "culpa/support/error.h"
#include "culpa/support/file.h"

namespace culpa {
namespace {

/// A fault for each small page costs several times as much as filling it. It is only advice, so
/// its failure does no harm.
void ask_for_huge_pages(void* data, size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, data, size))
    ::madvise(data, size / kHugePage * kHugePage, MADV_HUGEPAGE);
}

} // namespace

std::shared_ptr<Storage> Storage::allocate(size_t size) {
  constexpr size_t alignment = 64;
  // calloc leaves fresh pages untouched, where an aligned allocation would have to be cleared.
  size_t capacity = size + alignment;
  void* data = capacity > size ? std::calloc(capacity, 1) : nullptr;
  if (!data)
    throw Error("cannot allocate {} bytes: out of memory", size);
  ask_for_huge_pages(data, capacity);
  std::shared_ptr<void> owner(data, [](void* block) { std::free(block); });
  return lend(std::align(alignment, size, data, capacity), size, std::move(owner));
}

std::shared_ptr<Storage> Storage::lend(void* data, size_t size, std::shared_ptr<const void> owner) {
  auto storage = borrow(data, size, std::move(owner));
  storage->is_writable_ = true;
  return storage;
}

std::shared_ptr<Storage> Storage::borrow(const void* data, size_t size,
                                         std::shared_ptr<const void> owner) {
  auto storage = std::make_shared<Storage>();
  storage->data_ = static_cast<const std::byte*>(data);
  storage->size_ = size;
  storage->owner_ = std::move(owner);
  return storage;
}

std::shared_ptr<Storage> Storage::map(const fs::path& path) {
  const Descriptor file = open_for_reading(path);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0)
    throw Error("cannot read {}: {}", path.string(), std::strerror(errno));
  const size_t size = status.st_size;

  // mmap refuses a length of zero.
  auto storage = borrow("", 0);
  if (size > 0) {
    void* data = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
    if (data == MAP_FAILED)
      throw Error("cannot map {}: {}", path.string(), std::strerror(errno));
    storage = borrow(data, size, {data, [size](void* pages) { ::munmap(pages, size); }});
  }
  storage->file_ = fs::absolute(path);
  return storage;
}

std::shared_ptr<Storage> Storage::map_temporary(const fs::path& path) {
  auto storage = map(path);
  const auto remove = [mapping = storage->owner_, file = storage->file_](const void*) {
    std::error_code ignored;
    fs::remove(file, ignored);
  };
  storage->owner_ = {storage->data_, remove};
  return storage;
}

std::byte* Storage::mutable_data() {
  assert(is_writable_);
  return const_cast<std::byte*>(data_);
}

} // namespace culpa
