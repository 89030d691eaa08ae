#include <algorithm>
#include <set>

#include "culpa/files/formats.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

std::vector<Sample> parse_file(const fs::path& path, const std::shared_ptr<Storage>& file,
                               const std::string& name, const ReadOptions& options) {
  const RawDTypes raw_dtypes = [&](const std::string& key) { return hint_for(key, options).dtype; };
  const std::string extension = lower_case(path.extension().string());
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
  throw Error("it is in no known format; expected .npy, .npz, .safetensors, .pb, .pt, .pth, .json, "
              ".bin or .raw");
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

} // namespace culpa
