#include "culpa/tensor/elements.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <charconv>
#include <cmath>

#include <fmt/core.h>

#include "culpa/tensor/codec.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/strings.h"

namespace culpa {
namespace {

/// How many numbers pass through a buffer on the stack at once.
constexpr int64_t block_size = 1024;

int64_t parts_per_element(DType dtype) { return is_complex(dtype) ? 2 : 1; }

template <typename Value>
void for_each_block(int64_t first, std::span<Value> values, auto action) {
  for (int64_t done = 0; done < std::ssize(values); done += block_size)
    action(first + done, values.subspan(done, std::min(block_size, std::ssize(values) - done)));
}

template <typename Value>
void load_values(const Tensor& tensor, int64_t first, std::span<Value> values) {
  assert(first >= 0 && first + std::ssize(values) <= real_count(tensor));
  const DType part = component_of(tensor.dtype());
  if (tensor.is_contiguous() && bit_width(part) != 4)
    return codec::decode(part, tensor.data() + first * item_size(part), values);

  const int64_t parts = parts_per_element(tensor.dtype());
  for_each_block(first, values, [&](int64_t position, std::span<Value> block) {
    // The block may start and end in the middle of a complex element.
    std::array<std::byte, (block_size + 2) * sizeof(double)> items;
    const int64_t skipped = position % parts;
    const int64_t elements = (skipped + std::ssize(block) + parts - 1) / parts;
    gather(tensor, position / parts, elements, items.data());
    codec::decode(part, items.data() + skipped * item_size(part), block);
  });
}

template <typename Value>
void store_values(Tensor& tensor, int64_t first, std::span<const Value> values) {
  assert(tensor.is_contiguous() && first >= 0 && first + std::ssize(values) <= real_count(tensor));
  const DType part = component_of(tensor.dtype());
  if (bit_width(part) != 4)
    return codec::encode(part, values, tensor.mutable_data() + first * item_size(part));

  for_each_block(first, values, [&](int64_t position, std::span<const Value> block) {
    std::array<std::byte, block_size> items;
    codec::encode(part, block, items.data());
    pack(items.data(), position, std::ssize(block), tensor);
  });
}

template <typename Value>
std::vector<Value> load_all(const Tensor& tensor) {
  std::vector<Value> values(real_count(tensor));
  load_values<Value>(tensor, 0, values);
  return values;
}

template <typename Value>
Value load_one(const Tensor& tensor, int64_t position) {
  Value value{};
  load_values<Value>(tensor, position, {&value, 1});
  return value;
}

template <typename Value>
void convert_through(const Tensor& source, Tensor& destination) {
  std::array<Value, block_size> buffer;
  const int64_t count = real_count(source);
  for (int64_t first = 0; first < count; first += block_size) {
    const auto block = std::span(buffer).first(std::min(block_size, count - first));
    load_values<Value>(source, first, block);
    store_values<Value>(destination, first, block);
  }
}

double round_to(DType dtype, double value) {
  std::array<std::byte, sizeof(double)> item;
  codec::encode(dtype, std::span<const double>(&value, 1), item.data());
  codec::decode(dtype, item.data(), std::span(&value, 1));
  return value;
}

std::string format_float(DType dtype, double value) {
  if (std::isnan(value))
    return "nan";
  for (int digits = 1; dtype != DType::Float64 && digits <= 9; ++digits) {
    const std::string text = fmt::format("{:.{}g}", value, digits);
    double shortened = 0;
    std::from_chars(text.data(), text.data() + text.size(), shortened);
    if (round_to(dtype, shortened) == value)
      return fmt::format("{}", shortened);
  }
  return fmt::format("{}", value);
}

std::string format_integer(DType dtype, int64_t value) {
  if (dtype == DType::Bool)
    return value ? "true" : "false";
  if (dtype == DType::String)
    return python_string(string_of_code(value));
  return is_signed(dtype) ? std::to_string(value) : std::to_string(static_cast<uint64_t>(value));
}

} // namespace

int64_t real_count(const Tensor& tensor) {
  return tensor.size() * parts_per_element(tensor.dtype());
}

void load(const Tensor& tensor, int64_t first, std::span<double> values) {
  load_values(tensor, first, values);
}

void load(const Tensor& tensor, int64_t first, std::span<int64_t> values) {
  load_values(tensor, first, values);
}

void store(Tensor& tensor, int64_t first, std::span<const double> values) {
  store_values(tensor, first, values);
}

void store(Tensor& tensor, int64_t first, std::span<const int64_t> values) {
  store_values(tensor, first, values);
}

std::vector<double> to_doubles(const Tensor& tensor) { return load_all<double>(tensor); }
std::vector<int64_t> to_integers(const Tensor& tensor) { return load_all<int64_t>(tensor); }

Tensor make_tensor(DType dtype, Shape shape, const std::vector<double>& values) {
  Tensor tensor(dtype, std::move(shape));
  assert(std::ssize(values) == real_count(tensor));
  store(tensor, 0, values);
  return tensor;
}

Tensor cast(const Tensor& tensor, DType dtype) {
  assert(is_complex(tensor.dtype()) == is_complex(dtype));
  Tensor result(dtype, tensor.shape());
  if (is_integral(tensor.dtype()) && is_integral(dtype))
    convert_through<int64_t>(tensor, result);
  else
    convert_through<double>(tensor, result);
  return result;
}

std::string format_element(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (is_integral(dtype))
    return format_integer(dtype, load_one<int64_t>(tensor, index));
  const auto format_part = [&](int64_t position) {
    return format_float(component_of(dtype), load_one<double>(tensor, position));
  };
  if (is_float(dtype))
    return format_part(index);
  const std::string imaginary = format_part(2 * index + 1);
  return fmt::format("{}{}{}j", format_part(2 * index), imaginary.starts_with('-') ? "" : "+",
                     imaginary);
}

} // namespace culpa
