#include "culpa/tensor/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include <fmt/format.h>

#include "culpa/support/file.h"
#include "culpa/support/limits.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/storage.h"
#include "culpa/tensor/strings.h"

namespace culpa {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view dtype_comment = "# dtype:";
constexpr size_t length_offset = magic.size() + 2;

constexpr size_t text_offset(int version) { return length_offset + (version == 1 ? 2 : 4); }

bool is_known_to_numpy(DType dtype) {
  if (is_float(dtype))
    return bit_width(dtype) >= 16 && dtype != DType::BFloat16;
  return bit_width(dtype) >= 8;
}

char kind_of(DType dtype) {
  if (!is_known_to_numpy(dtype))
    return 'V';
  if (!is_integral(dtype))
    return is_complex(dtype) ? 'c' : 'f';
  if (dtype == DType::Bool)
    return 'b';
  return is_signed(dtype) ? 'i' : 'u';
}

std::string type_code(DType dtype) { return kind_of(dtype) + std::to_string(item_size(dtype)); }

DType dtype_of(std::string_view code, std::optional<DType> raw_dtype) {
  if (raw_dtype && code == type_code(*raw_dtype))
    return *raw_dtype;
  if (code == "V1")
    throw Error("its elements are raw bytes, which could be any 4-bit or 8-bit format");
  // What ml_dtypes writes for this one format, though NumPy cannot read it back.
  if (code == "f1")
    return DType::Float8E5M2;
  for (const DType dtype : all_dtypes())
    if (code == type_code(dtype))
      return dtype;
  if (code.starts_with('O'))
    throw Error("expected numbers or strings, found pickled Python objects; save strings as "
                "`array.astype(str)`");
  if (code.starts_with('U') || code.starts_with('S'))
    return DType::String;
  throw Error("expected numbers of a supported format, found the type code {:?}", code);
}

/// Reads the few Python literals that a header is made of.
class Scanner {
public:
  explicit Scanner(std::string_view text) : text_(text) {}

  bool accept(std::string_view token) {
    skip_spaces();
    const bool is_next = text_.starts_with(token);
    text_.remove_prefix(is_next ? token.size() : 0);
    return is_next;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      fail(token);
  }

  std::string_view word() {
    skip_spaces();
    return take_until(" \n");
  }

  std::string_view string() {
    skip_spaces();
    const std::string_view quote = text_.starts_with('"') ? "\"" : "'";
    expect(quote);
    const std::string_view content = take_until(quote);
    expect(quote);
    return content;
  }

  bool boolean() {
    const bool is_true = accept("True");
    if (!is_true && !accept("False"))
      fail("True or False");
    return is_true;
  }

  int64_t integer() {
    skip_spaces();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), value);
    if (error != std::errc())
      fail("a size");
    text_.remove_prefix(end - text_.data());
    accept("L"); // Python 2 marked long integers.
    return value;
  }

  /// Calls `read_item` for each item between the brackets.
  void list(std::string_view open, std::string_view close, auto read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(","))
        return expect(close);
    }
  }

private:
  [[noreturn]] void fail(std::string_view wanted) const {
    throw Error("the header is malformed: expected {}, found {:?}", wanted, text_.substr(0, 20));
  }

  void skip_spaces() {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \n"), text_.size()));
  }

  std::string_view take_until(std::string_view stops) {
    const std::string_view taken = text_.substr(0, text_.find_first_of(stops));
    text_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view text_;
};

struct Fields {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

void parse_field(Scanner& scanner, Fields& fields) {
  const std::string_view key = scanner.string();
  scanner.expect(":");
  if (key == "descr") {
    if (scanner.accept("["))
      throw Error("expected numbers, found records");
    fields.descr = scanner.string();
  } else if (key == "fortran_order") {
    fields.fortran_order = scanner.boolean();
  } else if (key == "shape") {
    Shape& shape = fields.shape.emplace();
    scanner.list("(", ")", [&] {
      shape.push_back(scanner.integer());
      require_at_most(shape.size(), kMaxRank, "axes");
    });
  } else {
    throw Error("the header has an unknown key, {:?}", key);
  }
}

/// The Python literal that follows the magic string, the version and the length.
std::string_view header_text(std::string_view file) {
  if (!file.starts_with(magic))
    throw Error("expected a .npy file, which starts with \\x93NUMPY");
  if (file.size() < text_offset(2))
    throw Error("the header is cut short, at {} bytes", file.size());
  const int version = static_cast<uint8_t>(file[magic.size()]);
  if (version < 1 || version > 3)
    throw Error("expected version 1, 2 or 3 of the .npy format, found {}", version);
  const size_t start = text_offset(version);
  uint32_t length = 0;
  std::memcpy(&length, &file[length_offset], start - length_offset);
  require_at_most(length, kMaxNpyHeaderBytes, "bytes in the header");
  if (length > file.size() - start)
    throw Error("the header is cut short, at {} bytes of {}", file.size(), start + length);
  return file.substr(start, length);
}

struct NpyHeader {
  DType dtype = DType::Float32;
  /// As in "f4" and "U12".
  std::string_view code;
  Shape shape;
  bool is_column_major = false;
  bool is_big_endian = false;
  /// Where the data starts in the file.
  size_t size = 0;
};

/// `raw_dtype` gives the format to assume for raw bytes that the header does not name.
NpyHeader parse_npy_header(std::string_view file, const RawDType& raw_dtype) {
  const std::string_view text = header_text(file);
  Scanner scanner(text);
  Fields fields;
  scanner.list("{", "}", [&] { parse_field(scanner, fields); });
  if (!fields.descr || !fields.fortran_order.has_value() || !fields.shape)
    throw Error("the header needs 'descr', 'fortran_order' and 'shape', and lacks one");

  const std::string_view descr = *fields.descr;
  std::optional<DType> assumed;
  if (scanner.accept(dtype_comment))
    assumed = dtype_named(scanner.word());
  else if (raw_dtype && descr.find('V') != std::string_view::npos)
    assumed = raw_dtype();
  const bool has_byte_order = descr.find_first_of("<>|=") == 0;
  const std::string_view code = descr.substr(has_byte_order ? 1 : 0);
  return {.dtype = dtype_of(code, assumed),
          .code = code,
          .shape = std::move(*fields.shape),
          .is_column_major = *fields.fortran_order,
          .is_big_endian = descr.starts_with('>'),
          .size = static_cast<size_t>(text.data() - file.data()) + text.size()};
}

Strides strides_of(const NpyHeader& header) {
  if (!header.is_column_major)
    return contiguous_strides(header.shape);
  const Strides reversed = contiguous_strides({header.shape.rbegin(), header.shape.rend()});
  return {reversed.rbegin(), reversed.rend()};
}

std::shared_ptr<Storage> swap_bytes(const std::byte* data, size_t size, size_t width) {
  auto swapped = Storage::allocate(size);
  std::byte* destination = swapped->mutable_data();
  for (size_t at = 0; at < size; at += width)
    std::reverse_copy(data + at, data + at + width, destination + at);
  return swapped;
}

/// NumPy pads strings with zeros to one length, as bytes ('S') or as UTF-32 ('U'). A path is the
/// one type of the standard library that converts between that and UTF-8 in any locale.
std::string read_string(std::string_view item, const NpyHeader& header) {
  if (header.code.starts_with('S'))
    return std::string(item.substr(0, item.find_last_not_of('\0') + 1));
  std::string bytes(item);
  for (auto unit = bytes.begin(); header.is_big_endian && unit != bytes.end(); unit += 4)
    std::reverse(unit, unit + 4);
  std::u32string wide(bytes.size() / sizeof(char32_t), 0);
  std::memcpy(wide.data(), bytes.data(), bytes.size());
  try {
    return fs::path(wide.substr(0, wide.find_last_not_of(U'\0') + 1)).string();
  } catch (const fs::filesystem_error&) {
    throw Error("one of its strings is not valid Unicode");
  }
}

Tensor read_strings(std::string_view data, const NpyHeader& header) {
  const uint64_t width = parse_whole_number(header.code.substr(1), UINT32_MAX).value_or(0) *
                         (header.code.starts_with('U') ? sizeof(char32_t) : 1);
  if (width == 0)
    throw Error("expected strings of some length, found the type code {:?}", header.code);
  const size_t count = element_count(header.shape);
  if (count > data.size() / width)
    throw Error("the data is cut short: it has {} of {}", data.size() / width,
                counted(count, "string"));
  Strings strings(count);
  for (size_t k = 0; k < count; ++k)
    strings[k] = read_string(data.substr(k * width, width), header);
  return {make_string_tensor(header.shape, strings).storage(), 0, DType::String, header.shape,
          strides_of(header)};
}

std::string format_header(std::string_view code, const Shape& shape, std::string_view comment) {
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}{}", code,
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "", comment);
  constexpr size_t alignment = 64;
  const char version = text.size() + alignment <= UINT16_MAX ? 1 : 2;
  text.append(alignment - 1 - (text_offset(version) + text.size()) % alignment, ' ') += '\n';

  std::string header = std::string(magic) + version + '\0';
  for (size_t length = text.size(); header.size() < text_offset(version); length >>= 8U)
    header += static_cast<char>(length);
  return header + text;
}

NpyParts string_parts(const Tensor& tensor) {
  std::vector<std::u32string> strings;
  size_t length = 1;
  for (const std::string& text : to_strings(tensor))
    try {
      length = std::max(length, strings.emplace_back(fs::path(text).u32string()).size());
    } catch (const fs::filesystem_error&) {
      throw Error("the string {} is not UTF-8", python_string(text));
    }
  const size_t width = length * sizeof(char32_t);
  const std::shared_ptr<Storage> data = Storage::allocate(strings.size() * width);
  for (size_t k = 0; k < strings.size(); ++k)
    std::memcpy(data->mutable_data() + k * width, strings[k].data(),
                strings[k].size() * sizeof(char32_t));
  return {format_header(fmt::format("U{}", length), tensor.shape(), ""), data};
}

} // namespace

Tensor view_npy(const std::shared_ptr<Storage>& storage, size_t offset, size_t size,
                const RawDType& raw_dtype) {
  const NpyHeader header = parse_npy_header(storage->bytes().substr(offset, size), raw_dtype);
  const size_t data_offset = offset + header.size;
  if (header.dtype == DType::String)
    return read_strings(storage->bytes().substr(data_offset, size - header.size), header);
  const size_t data_size = element_count(header.shape) * item_size(header.dtype);
  if (data_size > size - header.size)
    throw Error("the data is cut short: {} needs {} bytes, found {}",
                describe(header.dtype, header.shape), data_size, size - header.size);
  if (!header.is_big_endian)
    return view_items(storage, data_offset, header.dtype, header.shape, strides_of(header));
  const size_t width = item_size(component_of(header.dtype));
  return view_items(swap_bytes(storage->data() + data_offset, data_size, width), 0, header.dtype,
                    header.shape, strides_of(header));
}

Tensor read_npy(const fs::path& path, std::optional<DType> raw_dtype) {
  const auto file = Storage::map(path);
  try {
    return view_npy(file, 0, file->size(), [&] { return raw_dtype; });
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", path.string(), error.what());
  }
}

NpyParts npy_parts(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::String)
    return string_parts(tensor);
  const std::string comment =
      is_known_to_numpy(dtype) ? "" : fmt::format(" {} {}", dtype_comment, name_of(dtype));
  return {format_header(type_code(dtype), tensor.shape(), comment), items_of(tensor)};
}

std::string npy_bytes(const Tensor& tensor) {
  const auto [header, data] = npy_parts(tensor);
  return header + std::string(data->bytes());
}

void write_npy(const fs::path& path, const Tensor& tensor) {
  const auto [header, data] = npy_parts(tensor);
  // The tensor may be a mapping of this very file, which truncating would pull from under it.
  if (std::error_code ignored; fs::equivalent(path, tensor.storage()->file(), ignored))
    fs::remove(path, ignored);
  FileWriter file(path);
  file.write(header);
  file.write(data->bytes());
}

} // namespace culpa
