#include "culpa/support/file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "culpa/support/error.h"

namespace culpa {
namespace {

[[noreturn]] void throw_system_error(std::string_view action, const fs::path& path) {
  throw Error("cannot {} {}: {}", action, path.string(), std::strerror(errno));
}

} // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0)
    ::close(fd_);
}

FileWriter::FileWriter(fs::path path, Mode mode)
    : path_(std::move(path)),
      file_(::open(path_.c_str(),
                   O_WRONLY | O_CREAT | O_CLOEXEC | (mode == Mode::Append ? O_APPEND : O_TRUNC),
                   0666)) {
  if (!file_)
    throw_system_error("write", path_);
}

void FileWriter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      throw_system_error("write", path_);
    bytes.remove_prefix(count);
    written_ += count;
  }
}

size_t FileWriter::align(size_t alignment) {
  write(std::string((alignment - written_ % alignment) % alignment, '\0'));
  return written_;
}

Descriptor open_for_reading(const fs::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0)
    throw_system_error("read", path);
  if (!S_ISREG(status.st_mode))
    throw Error("cannot read {}: expected a file, found {}", path.string(),
                S_ISDIR(status.st_mode) ? "a folder" : "a device or pipe");
  return file;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

std::string read_file(const fs::path& path) {
  const Descriptor file = open_for_reading(path);
  std::string bytes;
  std::array<char, 1 << 14> block;
  while (const ssize_t count = ::read(file.get(), block.data(), block.size())) {
    if (count < 0 && errno != EINTR)
      throw_system_error("read", path);
    if (count > 0)
      bytes.append(block.data(), count);
  }
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) { FileWriter(path).write(bytes); }

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  // Moving a file onto a link or a device, such as /dev/stdout, would replace that.
  std::error_code ignored;
  if (const fs::file_status status = fs::symlink_status(path, ignored);
      fs::exists(status) && !fs::is_regular_file(status))
    return write(path);
  const fs::path draft = path.parent_path() / fmt::format(".culpa-{}.part", ::getpid());
  try {
    write(draft);
    if (::rename(draft.c_str(), path.c_str()) != 0)
      throw_system_error("write", path);
  } catch (...) {
    fs::remove(draft, ignored);
    throw;
  }
}

} // namespace culpa
