#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace culpa {

namespace fs = std::filesystem;

/// Owns a file descriptor.
class Descriptor {
public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

private:
  int fd_ = -1;
};

/// Writes a file from front to back. Every failure, a full disk included, throws `Error`.
class FileWriter {
public:
  enum class Mode { Replace, Append };
  explicit FileWriter(fs::path path, Mode mode = Mode::Replace);

  void write(std::string_view bytes);
  /// Pads with zeros to a multiple of `alignment`, and returns that offset.
  size_t align(size_t alignment);

  const fs::path& path() const { return path_; }
  size_t written() const { return written_; }

private:
  fs::path path_;
  Descriptor file_;
  size_t written_ = 0;
};

/// Opens a regular file, or throws an `Error` that says why it cannot be read.
Descriptor open_for_reading(const fs::path& path);

/// Whether `path` is `folder` or lies within it, by their spelling alone.
bool is_within(const fs::path& path, const fs::path& folder);

std::string read_file(const fs::path& path);
void write_file(const fs::path& path, std::string_view bytes);
/// Has `write` fill a file beside `path`, and moves that into place. So `path` is never half
/// written.
void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write);

} // namespace culpa
