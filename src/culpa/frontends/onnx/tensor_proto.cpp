#include "culpa/frontends/onnx/tensor_proto.h"

#include <algorithm>
#include <array>

#include "culpa/frontends/onnx/messages.h"
#include "culpa/support/limits.h"
#include "culpa/support/text.h"
#include "culpa/tensor/storage.h"
#include "culpa/tensor/strings.h"

namespace culpa::onnx {
namespace {

constexpr int64_t kExternalLocation = 1;

constexpr auto kCodes = std::to_array<std::pair<int64_t, DType>>({
    {1, DType::Float32},     {2, DType::UInt8},           {3, DType::Int8},
    {4, DType::UInt16},      {5, DType::Int16},           {6, DType::Int32},
    {7, DType::Int64},       {8, DType::String},          {9, DType::Bool},
    {10, DType::Float16},    {11, DType::Float64},        {12, DType::UInt32},
    {13, DType::UInt64},     {14, DType::Complex64},      {15, DType::Complex128},
    {16, DType::BFloat16},   {17, DType::Float8E4M3FN},   {18, DType::Float8E4M3FNUZ},
    {19, DType::Float8E5M2}, {20, DType::Float8E5M2FNUZ}, {21, DType::UInt4},
    {22, DType::Int4},       {23, DType::Float4E2M1},     {24, DType::Float8E8M0},
});

/// The data of a TensorProto that lists its numbers. Each listed integer holds the bits of one
/// element, or of two 4-bit ones.
std::string listed_data(std::string_view tensor, DType dtype) {
  std::string data;
  std::vector<int64_t> integers;
  for_each_field(tensor, [&](const Field& field) {
    if (field.is(TensorTag::Floats, TensorTag::Doubles))
      data += field.fixed_bytes();
    else if (field.is(TensorTag::Int32s, TensorTag::Int64s, TensorTag::UInt64s))
      field.append_to(integers);
  });
  const size_t width = std::clamp(bit_width(dtype) / 8, 1, 8);
  for (const int64_t& integer : integers)
    data.append(reinterpret_cast<const char*>(&integer), width);
  return data;
}

size_t parse_size(std::string_view text, std::string_view user) {
  if (const std::optional<uint64_t> size = parse_whole_number(text))
    return *size;
  throw Error("tensor '{}' gives '{}' as the offset or length of its data; expected a number", user,
              text);
}

Message tensor_header(std::string_view name, const Tensor& tensor) {
  Message message;
  for (const int64_t size : tensor.shape())
    message.add(TensorTag::Dims, size);
  return message.add(TensorTag::Type, code_of(tensor.dtype())).add(TensorTag::Name, name);
}

} // namespace

std::optional<DType> dtype_of(int64_t code) {
  const auto found = std::ranges::find(kCodes, code, &std::pair<int64_t, DType>::first);
  return found == kCodes.end() ? std::nullopt : std::optional(found->second);
}

int64_t code_of(DType dtype) {
  return std::ranges::find(kCodes, dtype, &std::pair<int64_t, DType>::second)->first;
}

std::optional<Tensor> TensorReader::read(std::string_view tensor) const {
  Shape shape;
  std::optional<DType> dtype;
  std::optional<Region> data = locate(tensor);
  const bool is_external = data.has_value();
  for_each_field(tensor, [&](const Field& field) {
    if (field.is(TensorTag::Dims))
      field.append_to(shape);
    else if (field.is(TensorTag::Type))
      dtype = dtype_of(field.integer());
    else if (field.is(TensorTag::Raw) && !is_external)
      data = Region{file_, field.bytes()};
  });
  require_at_most(shape.size(), kMaxRank, "axes in a tensor");
  if (!dtype)
    return std::nullopt;
  if (dtype == DType::String) {
    Strings strings;
    for_each_field(tensor, [&](const Field& field) { field.read(TensorTag::Strings, strings); });
    return make_string_tensor(shape, strings);
  }
  if (!data) {
    const auto listed = std::make_shared<const std::string>(listed_data(tensor, *dtype));
    data = Region{Storage::borrow(listed->data(), listed->size(), listed), *listed};
  }
  const auto held = static_cast<int64_t>(data->bytes.size() * 8 / bit_width(*dtype));
  if (held < element_count(shape))
    throw Error("tensor '{}' is {} but has data for only {} elements", tensor_name(tensor),
                culpa::describe(*dtype, shape), held);
  return Tensor(data->storage, data->bytes.data() - data->storage->bytes().data(), *dtype, shape);
}

std::optional<std::string_view> TensorReader::external_data(std::string_view tensor) const {
  const std::optional<Region> region = locate(tensor);
  return region ? std::optional(region->bytes) : std::nullopt;
}

std::vector<fs::path> TensorReader::external_files() const {
  const std::scoped_lock lock(mutex_);
  std::vector<fs::path> files;
  files.reserve(mapped_.size());
  for (const auto& [location, storage] : mapped_)
    files.push_back((folder_ / location).lexically_normal());
  return files;
}

std::optional<TensorReader::Region> TensorReader::locate(std::string_view tensor) const {
  bool is_external = false;
  std::map<std::string_view, std::string_view> entries;
  for_each_field(tensor, [&](const Field& field) {
    if (field.is(TensorTag::Location))
      is_external = field.integer() == kExternalLocation;
    else if (field.is(TensorTag::External))
      entries[bytes_field(field.bytes(), EntryTag::Key)] =
          bytes_field(field.bytes(), EntryTag::Value);
  });
  if (!is_external)
    return std::nullopt;

  const std::string_view name = tensor_name(tensor);
  std::shared_ptr<Storage> storage = map_beside(entries["location"], name);
  const std::string_view all = storage->bytes();
  const size_t offset = entries.contains("offset") ? parse_size(entries["offset"], name) : 0;
  const size_t length = entries.contains("length") ? parse_size(entries["length"], name) : 0;
  if (offset > all.size() || length > all.size() - offset)
    throw Error("external data file {} is cut short: it has {} bytes, but tensor '{}' needs {} "
                "from offset {}",
                entries["location"], all.size(), name, length, offset);
  return Region{std::move(storage), all.substr(offset, length ? length : all.size())};
}

std::shared_ptr<Storage> TensorReader::map_beside(std::string_view location,
                                                  std::string_view user) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = mapped_.find(location); found != mapped_.end())
    return found->second;

  // A model from a stranger must not be able to copy any file into a reproducer. Download caches
  // link a model and its data into one other folder, so the model's real folder serves as well.
  std::error_code ignored;
  const fs::path path = folder_ / location;
  const fs::path real = fs::weakly_canonical(path, ignored);
  if (!is_within(real, fs::weakly_canonical(folder_, ignored)) &&
      !(is_within(path.lexically_normal(), folder_) &&
        real.parent_path() == fs::weakly_canonical(file_->file(), ignored).parent_path()))
    throw Error("tensor '{}' keeps its external data in {}, outside the model's folder; expected "
                "a file within {}",
                user, location, folder_.string());
  if (!fs::is_regular_file(real, ignored))
    throw Error("external data of tensor '{}' is missing: expected the file {}", user,
                path.string());
  return mapped_[std::string(location)] = Storage::map(real);
}

Message make_tensor_proto(std::string_view name, const Tensor& tensor) {
  if (tensor.dtype() != DType::String)
    return start_tensor_proto(name, tensor).append(tensor.contiguous().bytes());
  Message message = tensor_header(name, tensor);
  for (const std::string& text : to_strings(tensor))
    message.add(TensorTag::Strings, text);
  return message;
}

Message start_tensor_proto(std::string_view name, const Tensor& tensor) {
  return tensor_header(name, tensor).announce(TensorTag::Raw, tensor.byte_size());
}

Message make_external_tensor_proto(std::string_view name, const Tensor& tensor, TensorFile& file) {
  const auto entry = [](std::string_view key, std::string_view value) {
    return Message().add(EntryTag::Key, key).add(EntryTag::Value, value);
  };
  return tensor_header(name, tensor)
      .add(TensorTag::External, entry("location", file.path().filename().string()))
      .add(TensorTag::External, entry("offset", std::to_string(file.add(tensor.contiguous()))))
      .add(TensorTag::External, entry("length", std::to_string(tensor.byte_size())))
      .add(TensorTag::Location, kExternalLocation);
}

} // namespace culpa::onnx
