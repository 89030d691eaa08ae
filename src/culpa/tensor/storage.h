#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

namespace culpa {

/// A block of bytes, kept alive by the tensors that view it.
class Storage {
public:
  /// Zeroed, writable, and aligned to 64 bytes.
  static std::shared_ptr<Storage> allocate(size_t size);
  /// Memory that belongs to `owner`, or, with no owner, that outlives every view of it.
  static std::shared_ptr<Storage> borrow(const void* data, size_t size,
                                         std::shared_ptr<const void> owner = {});
  /// As `borrow`, for memory that may be written.
  static std::shared_ptr<Storage> lend(void* data, size_t size,
                                       std::shared_ptr<const void> owner = {});
  /// A whole file, read-only, which may be empty. Throws `Error`.
  static std::shared_ptr<Storage> map(const std::filesystem::path& path);
  /// As `map`, and removes the file once its last view is gone.
  static std::shared_ptr<Storage> map_temporary(const std::filesystem::path& path);

  const std::byte* data() const { return data_; }
  /// Requires writable storage.
  std::byte* mutable_data();
  size_t size() const { return size_; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(data_), size_}; }
  bool is_writable() const { return is_writable_; }
  /// The absolute path of the mapped file, through which another process can share the bytes.
  /// Empty for other memory.
  const std::filesystem::path& file() const { return file_; }

private:
  const std::byte* data_ = nullptr;
  size_t size_ = 0;
  bool is_writable_ = false;
  std::filesystem::path file_;
  std::shared_ptr<const void> owner_;
};

} // namespace culpa
