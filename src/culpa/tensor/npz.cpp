#include <array>
#include <cstring>

#include <zip.h>

#include "culpa/support/error.h"
#include "culpa/support/file.h"
#include "culpa/support/limits.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/npy.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

constexpr std::string_view suffix = ".npy";

template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { Release(handle); }
};
using Archive = std::unique_ptr<zip_t, Releaser<zip_discard>>;
using Member = std::unique_ptr<zip_file_t, Releaser<zip_fclose>>;
using Source = std::unique_ptr<zip_source_t, Releaser<zip_source_free>>;

std::string describe_zip_error(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

class NpzReader {
public:
  explicit NpzReader(std::shared_ptr<Storage> file) : file_(std::move(file)) {
    if (!file_->bytes().starts_with("PK"))
      throw Error("expected a .npz file, which is a zip archive");
    zip_error_t error{};
    Source source(zip_source_buffer_create(file_->data(), file_->size(), 0, &error));
    archive_.reset(source ? zip_open_from_source(source.get(), ZIP_RDONLY, &error) : nullptr);
    if (!archive_)
      throw Error("the archive is cut short or damaged: {}",
                  describe_zip_error(zip_error_code_zip(&error)));
    source_ = source.release();
  }

  NamedTensors read_all(const RawDTypes& raw_dtypes) {
    std::vector<zip_stat_t> entries(zip_get_num_entries(archive_.get(), 0));
    uint64_t unpacked = 0;
    for (size_t index = 0; index < entries.size(); ++index) {
      zip_stat_t& entry = entries[index];
      if (zip_stat_index(archive_.get(), index, 0, &entry) != 0)
        throw Error("{}", zip_strerror(archive_.get()));
      if (entry.comp_method != ZIP_CM_STORE)
        require_at_most(unpacked += std::min(entry.size, kMaxUnpackedBytes + 1), kMaxUnpackedBytes,
                        "bytes to unpack");
    }
    NamedTensors tensors;
    for (const zip_stat_t& entry : entries)
      if (!std::string_view(entry.name).ends_with('/'))
        tensors.push_back(read_named(entry, raw_dtypes));
    return tensors;
  }

private:
  NamedTensor read_named(const zip_stat_t& entry, const RawDTypes& raw_dtypes) {
    std::string name = entry.name;
    if (name.ends_with(suffix))
      name.resize(name.size() - suffix.size());
    try {
      check_sizes(entry);
      const RawDType raw_dtype = [&] { return raw_dtypes(name); };
      if (const std::optional<size_t> offset = locate_stored(entry))
        return {name, view_npy(file_, *offset, entry.size, raw_dtype)};
      return {name, view_npy(extract(entry), 0, entry.size, raw_dtype)};
    } catch (const Error& error) {
      throw Error("array {:?}: {}", name, error.what());
    }
  }

  /// Keeps a forged size from causing an allocation that the file could never fill.
  void check_sizes(const zip_stat_t& entry) const {
    constexpr uint64_t best_deflate_ratio = 1032;
    if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE)
      throw Error("expected stored or deflated data, found method {}", entry.comp_method);
    const uint64_t ratio = entry.comp_method == ZIP_CM_STORE ? 1 : best_deflate_ratio;
    if (entry.comp_size > file_->size() || entry.size > entry.comp_size * ratio)
      throw Error("it claims {} bytes, more than the archive can hold", entry.size);
  }

  Member open(const zip_stat_t& entry) {
    Member member(zip_fopen_index(archive_.get(), entry.index, 0));
    if (!member)
      throw Error("{}", zip_strerror(archive_.get()));
    return member;
  }

  /// libzip does not tell where a member's bytes lie, but reading some leaves its source just past
  /// them. That is no promise, so the bytes are checked against the file.
  std::optional<size_t> locate_stored(const zip_stat_t& entry) {
    if (entry.comp_method != ZIP_CM_STORE)
      return std::nullopt;
    const Member member = open(entry);
    std::array<char, 64> start;
    if (zip_fread(member.get(), start.data(), start.size()) != std::ssize(start))
      return std::nullopt;
    const size_t offset = zip_source_tell(source_) - start.size();
    if (offset > file_->size() - entry.size ||
        std::memcmp(file_->data() + offset, start.data(), start.size()) != 0)
      return std::nullopt;
    return offset;
  }

  std::shared_ptr<Storage> extract(const zip_stat_t& entry) {
    const Member member = open(entry);
    // Asking for one more byte reaches the end, where libzip verifies the checksum.
    auto bytes = Storage::allocate(entry.size + 1);
    size_t done = 0;
    while (const int64_t count =
               zip_fread(member.get(), bytes->mutable_data() + done, bytes->size() - done)) {
      if (count < 0)
        throw Error("the data is damaged: {}", zip_file_strerror(member.get()));
      done += count;
    }
    if (done != entry.size)
      throw Error("the data is damaged: expected {} bytes, found {}", entry.size, done);
    return bytes;
  }

  std::shared_ptr<Storage> file_;
  Archive archive_;
  /// Belongs to the archive.
  zip_source_t* source_ = nullptr;
};

class NpzWriter {
public:
  explicit NpzWriter(const fs::path& path) {
    int code = 0;
    archive_.reset(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code));
    if (!archive_)
      throw Error("{}", describe_zip_error(code));
  }

  void add(const std::string& name, const Tensor& tensor) {
    const NpyParts parts = npy_parts(tensor);
    const auto header = std::make_shared<std::string>(parts.header);
    const std::array fragments = {keep(Storage::borrow(header->data(), header->size(), header)),
                                  keep(parts.data)};
    const size_t fragment_count = tensor.size() > 0 ? 2 : 1;
    zip_source_t* source =
        zip_source_buffer_fragment(archive_.get(), fragments.data(), fragment_count, 0);
    check(source != nullptr);
    const std::string file_name = name + std::string(suffix);
    const int64_t index = zip_file_add(archive_.get(), file_name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) {
      zip_source_free(source);
      throw Error("array {:?}: {}", name, zip_strerror(archive_.get()));
    }
    check(zip_set_file_compression(archive_.get(), index, ZIP_CM_STORE, 0) == 0);
  }

  void finish() {
    check(zip_close(archive_.get()) == 0);
    std::ignore = archive_.release();
  }

private:
  /// libzip reads its sources only when the archive is closed.
  zip_buffer_fragment_t keep(std::shared_ptr<Storage> bytes) {
    const Storage& kept = *pending_.emplace_back(std::move(bytes));
    return {reinterpret_cast<uint8_t*>(const_cast<std::byte*>(kept.data())), kept.size()};
  }

  void check(bool succeeded) const {
    if (!succeeded)
      throw Error("{}", zip_strerror(archive_.get()));
  }

  std::vector<std::shared_ptr<Storage>> pending_;
  Archive archive_;
};

} // namespace

NamedTensors view_npz(std::shared_ptr<Storage> storage, const RawDTypes& raw_dtypes) {
  return NpzReader(std::move(storage)).read_all(raw_dtypes);
}

NamedTensors read_npz(const fs::path& path, const std::map<std::string, DType>& raw_dtypes) {
  auto file = Storage::map(path);
  try {
    return view_npz(std::move(file), [&](const std::string& name) {
      const auto found = raw_dtypes.find(name);
      return found == raw_dtypes.end() ? std::nullopt : std::optional(found->second);
    });
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", path.string(), error.what());
  }
}

void write_npz(const fs::path& path, const NamedTensors& tensors) {
  // libzip writes no file for an empty archive, which is an end record with every field zero.
  if (tensors.empty())
    return write_file(path, "PK\5\6" + std::string(18, '\0'));
  try {
    NpzWriter writer(path);
    for (const auto& [name, tensor] : tensors)
      writer.add(name, tensor);
    writer.finish();
  } catch (const Error& error) {
    throw Error("cannot write {}: {}", path.string(), error.what());
  }
}

} // namespace culpa
