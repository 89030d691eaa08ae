#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "culpa/support/file.h"
#include "culpa/tensor/tensor.h"

namespace culpa {

/// The bytes from a tensor's first element to its last. Requires that no stride is negative.
std::string_view span_of(const Tensor& tensor);

/// A file of bare tensor data for other processes to map, made on first use. Thread-safe.
class TensorFile {
public:
  /// Kernels may assume that their inputs are aligned for vector loads.
  static constexpr size_t kAlignment = 64;

  explicit TensorFile(fs::path path) : path_(std::move(path)) {}

  /// Writes the tensor's span, unless it is there already, and returns its offset.
  size_t add(const Tensor& tensor);
  const fs::path& path() const { return path_; }

private:
  struct Entry {
    /// Kept so that its address is not reused.
    Tensor tensor;
    size_t offset = 0;
  };

  fs::path path_;
  std::mutex mutex_;
  std::optional<FileWriter> file_;
  std::map<std::pair<const char*, size_t>, Entry> entries_;
};

} // namespace culpa
