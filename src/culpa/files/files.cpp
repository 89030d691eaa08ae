// Chooses the format in which a file is read or written.
#include "culpa/files/files.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <set>

#include <unistd.h>

#include "culpa/files/formats.h"
#include "culpa/support/file_kind.h"

namespace culpa {
namespace {

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }

std::vector<Sample> parse_file(const fs::path& path, const std::shared_ptr<Storage>& file,
                               const std::string& name, const ReadOptions& options) {
  const RawDTypes raw_dtypes = [&](const std::string& key) { return hint_for(key, options).dtype; };
  const std::string extension = extension_of(path);
  const std::string_view bytes = file->bytes();

  if (bytes.starts_with("version https://git-lfs"))
    throw Error("it is a Git LFS pointer; expected the data, which `git lfs pull` fetches");
  if (extension == ".npy" || bytes.starts_with("\x93NUMPY"))
    return {{{name, view_npy(file, 0, file->size(), [&] { return raw_dtypes(name); })}}};
  if (extension == ".safetensors")
    return {parse_safetensors(file)};
  if (extension == ".pb")
    return {{parse_tensor_proto(file, name, fs::absolute(path).parent_path())}};
  if (extension == ".pt" || extension == ".pth")
    return {load_torch_file(path, name, options)};
  if (extension == ".bin" || extension == ".raw")
    return {{{name, parse_raw(file, hint_for(name, options))}}};
  if (extension == ".json")
    return parse_json_samples(bytes, name, raw_dtypes);
  if (extension == ".npz" || bytes.starts_with("PK\3\4"))
    return {view_npz(file, raw_dtypes)};
  const std::string_view kind = kind_of_file(bytes);
  throw Error("it is {}; expected .npy, .npz, .safetensors, .pb, .pt, .pth, .json, .bin or .raw",
              kind.empty() ? "in no known format" : kind);
}

} // namespace

void check_tensors(const Sample& sample) {
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : sample) {
    if (!names.insert(name).second)
      throw Error("two tensors are named '{}'; expected each name once", printable(name));
    if (tensor.rank() > kMaxRank)
      throw Error("'{}' has {} axes; expected at most {}", printable(name), tensor.rank(),
                  kMaxRank);
  }
}

std::vector<Sample> read_tensor_file(const fs::path& path, const std::string& name,
                                     const ReadOptions& options) {
  const auto file = Storage::map(path);
  try {
    std::vector<Sample> samples = parse_file(path, file, name, options);
    if (samples.empty())
      throw Error("it holds no samples; expected at least one");
    std::ranges::for_each(samples, check_tensors);
    return samples;
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", path.string(), error.what());
  }
}

std::vector<Sample> read_samples(const fs::path& path, Role role, const ReadOptions& options) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? read_tensor_folder(path, role, options)
                                         : read_tensor_file(path, path.stem(), options);
}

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
    std::ranges::for_each(samples, check_tensors);
    replace_file(path, [&](const fs::path& draft) {
      if (extension_of(path) == ".json")
        write_polygraphy(draft, role, samples);
      else if (extension_of(path) == ".npz")
        write_npz(draft, samples.front());
      else
        write_safetensors(draft, samples.front());
    });
  } catch (const Error& error) {
    throw Error("cannot write {}: {}", path.string(), error.what());
  }
}

} // namespace culpa
