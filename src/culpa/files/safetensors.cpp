// safetensors: the length of a JSON header, the header, then the data.
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include <fmt/format.h>

#include "culpa/files/formats.h"
#include "culpa/files/json.h"

namespace culpa {
namespace {

/// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr std::string_view kMetadata = "__metadata__";

struct Code {
  std::string_view text;
  DType dtype;
};
constexpr auto kCodes = std::to_array<Code>({
    {"BOOL", DType::Bool},
    {"I8", DType::Int8},
    {"I16", DType::Int16},
    {"I32", DType::Int32},
    {"I64", DType::Int64},
    {"U8", DType::UInt8},
    {"U16", DType::UInt16},
    {"U32", DType::UInt32},
    {"U64", DType::UInt64},
    {"F4", DType::Float4E2M1},
    {"F8_E4M3", DType::Float8E4M3FN},
    {"F8_E4M3FNUZ", DType::Float8E4M3FNUZ},
    {"F8_E5M2", DType::Float8E5M2},
    {"F8_E5M2FNUZ", DType::Float8E5M2FNUZ},
    {"F8_E8M0", DType::Float8E8M0},
    {"F16", DType::Float16},
    {"BF16", DType::BFloat16},
    {"F32", DType::Float32},
    {"F64", DType::Float64},
    {"C64", DType::Complex64},
});

std::string_view header_of(std::string_view file) {
  uint64_t size = 0;
  if (file.size() <= sizeof size || file[sizeof size] != '{')
    throw Error("expected a safetensors file, which starts with a length and a JSON object");
  std::memcpy(&size, file.data(), sizeof size);
  if (size > kMaxHeaderBytes)
    throw Error("its header claims {} bytes; expected at most {}", size, kMaxHeaderBytes);
  if (size > file.size() - sizeof size)
    throw Error("it is cut short: the header needs {} bytes, found {}", size,
                file.size() - sizeof size);
  return file.substr(sizeof size, size);
}

Tensor view_entry(const JsonValue& entry, const std::shared_ptr<Storage>& file, size_t data_start) {
  const auto& text = as_string(member(entry, "dtype"));
  const auto code = std::ranges::find(kCodes, text, &Code::text);
  if (code == kCodes.end())
    throw Error("culpa has no format for the dtype {}", printable(shorten(text, 40)));
  const Shape shape = as_integers(member(entry, "shape"));
  const Shape range = as_integers(member(entry, "data_offsets"));
  if (shape.size() > kMaxRank)
    throw Error("it has {} axes; expected at most {}", shape.size(), kMaxRank);
  if (range.size() != 2 || range[0] < 0 || range[0] > range[1])
    throw Error("its data_offsets are not a start and an end");
  if (const int64_t size = (element_count(shape) * bit_width(code->dtype) + 7) / 8;
      size != range[1] - range[0])
    throw Error("{} needs {} bytes, but its data_offsets span {}", describe(code->dtype, shape),
                size, range[1] - range[0]);
  if (std::cmp_greater(range[1], file->size() - data_start))
    throw Error("the data is cut short: it needs {} bytes, found {}", range[1],
                file->size() - data_start);
  return {file, data_start + range[0], code->dtype, shape};
}

std::string format_entry(const NamedTensor& entry, size_t offset) {
  const auto& [name, tensor] = entry;
  if (name == kMetadata)
    throw Error("safetensors reserves the name '{}'", name);
  const auto code = std::ranges::find(kCodes, tensor.dtype(), &Code::dtype);
  if (code == kCodes.end() || tensor.size() * bit_width(tensor.dtype()) % 8 != 0)
    throw Error("safetensors cannot hold '{}', which is {}; expected a .npz file", printable(name),
                describe(tensor));
  return fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                     json_string(name), code->text, fmt::join(tensor.shape(), ","), offset,
                     offset + tensor.byte_size());
}

} // namespace

Sample parse_safetensors(const std::shared_ptr<Storage>& file) {
  const std::string_view text = header_of(file->bytes());
  const JsonValue header = parse_json(text);
  Sample sample;
  for (const auto& [name, entry] : as_object(header)) {
    try {
      if (name != kMetadata)
        sample.push_back({name, view_entry(entry, file, sizeof(uint64_t) + text.size())});
    } catch (const Error& error) {
      throw Error("tensor '{}': {}", printable(name), error.what());
    }
  }
  return sample;
}

void write_safetensors(const fs::path& path, const Sample& sample) {
  // The format allows no padding between tensors, so only this order aligns them all.
  std::vector<size_t> widest_first(sample.size());
  std::iota(widest_first.begin(), widest_first.end(), 0);
  std::ranges::stable_sort(widest_first, std::greater(),
                           [&](size_t k) { return bit_width(sample[k].tensor.dtype()); });

  Strings entries(sample.size());
  size_t offset = 0;
  for (const size_t k : widest_first) {
    entries[k] = format_entry(sample[k], offset);
    offset += sample[k].tensor.byte_size();
  }
  std::string header = fmt::format("{{{}}}", join(entries, ","));
  const uint64_t size = (header.size() + 7) / 8 * 8;
  header.resize(size, ' ');

  FileWriter file(path);
  file.write({reinterpret_cast<const char*>(&size), sizeof size});
  file.write(header);
  for (const size_t k : widest_first)
    file.write(sample[k].tensor.contiguous().bytes());
}

} // namespace culpa
