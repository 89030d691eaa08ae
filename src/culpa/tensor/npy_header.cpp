#include "culpa/tensor/npy_header.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include <fmt/format.h>

#include "culpa/support/limits.h"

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
    throw Error("expected numbers, found pickled Python objects");
  if (code.starts_with('U') || code.starts_with('S'))
    throw Error("expected numbers, found strings");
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

} // namespace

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
  return {.dtype = dtype_of(descr.substr(has_byte_order ? 1 : 0), assumed),
          .shape = std::move(*fields.shape),
          .is_column_major = *fields.fortran_order,
          .is_big_endian = descr.starts_with('>'),
          .size = static_cast<size_t>(text.data() - file.data()) + text.size()};
}

std::string format_npy_header(DType dtype, const Shape& shape) {
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", type_code(dtype),
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  if (!is_known_to_numpy(dtype))
    text += fmt::format(" {} {}", dtype_comment, name_of(dtype));

  constexpr size_t alignment = 64;
  const char version = text.size() + alignment <= UINT16_MAX ? 1 : 2;
  text.append(alignment - 1 - (text_offset(version) + text.size()) % alignment, ' ') += '\n';

  std::string header = std::string(magic) + version + '\0';
  for (size_t length = text.size(); header.size() < text_offset(version); length >>= 8U)
    header += static_cast<char>(length);
  return header + text;
}

} // namespace culpa
