#include <cerrno>
#include <cstring>

#include <unistd.h>

#include "culpa/files/formats.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }

void write_as(std::string_view extension, const fs::path& path, Role role,
              const std::vector<Sample>& samples) {
  for (const Sample& sample : samples)
    check_tensors(sample);
  if (extension == ".json")
    write_polygraphy(path, role, samples);
  else if (extension == ".npz")
    write_npz(path, samples.front());
  else
    write_safetensors(path, samples.front());
}

} // namespace

void check_writable(const fs::path& path, size_t samples) {
  const std::string extension = extension_of(path);
  if (extension != ".json" && extension != ".npz" && extension != ".safetensors")
    throw Error("cannot write {}: expected a name that ends in .json, .npz or .safetensors",
                path.string());
  if (extension != ".json" && samples != 1)
    throw Error("cannot write {}: a {} file holds one sample, and there are {}; expected a .json "
                "file",
                path.string(), extension, samples);
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))
    throw Error("cannot write {}: it is a folder or a device; expected a file", path.string());
  if (::access((path.parent_path() / ".").c_str(), W_OK) != 0)
    throw Error("cannot write {}: {}", path.string(), std::strerror(errno));
}

void write_samples(const fs::path& path, Role role, const std::vector<Sample>& samples) {
  check_writable(path, samples.size());
  try {
    replace_file(
        path, [&](const fs::path& draft) { write_as(extension_of(path), draft, role, samples); });
  } catch (const Error& error) {
    throw Error("cannot write {}: {}", path.string(), error.what());
  }
}

} // namespace culpa
