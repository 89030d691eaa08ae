// Converts between numbers and their stored form. Private to this layer.
//
// Items lie side by side, `item_size` bytes each, and need not be aligned. The dtype is not
// complex, and is integral if the values are int64_t.
#pragma once

#include <cassert>
#include <cstring>
#include <type_traits>

#include "culpa/tensor/float_format.h"

namespace culpa::codec {

static_assert(std::endian::native == std::endian::little);

struct BoolCodec {
  using Item = uint8_t;
  static bool decode(Item item) { return item != 0; }
  static Item encode(auto value) { return value != 0; }
};

template <typename Integer, unsigned Bits = 8 * sizeof(Integer)>
struct IntegerCodec {
  using Item = Integer;
  static constexpr unsigned spare_bits = 8 * sizeof(Item) - Bits;
  static constexpr Item highest = std::numeric_limits<Item>::max() / (1U << spare_bits);
  static constexpr Item lowest = std::is_signed_v<Item> ? -highest - 1 : 0;

  static auto decode(Item item) { return static_cast<Item>(item << spare_bits) >> spare_bits; }
  static Item encode(int64_t value) { return static_cast<Item>(value); }
  static Item encode(double value) {
    if (value >= static_cast<double>(highest))
      return highest;
    return std::isnan(value) ? 0 : static_cast<Item>(std::max(value, static_cast<double>(lowest)));
  }
};

template <typename Float>
struct HardwareFloatCodec {
  using Item = Float;
  static double decode(Item item) { return item; }
  static Item encode(double value) { return static_cast<Item>(value); }
};

template <DType Type>
struct SmallFloatCodec {
  static constexpr FloatFormat format = float_format(Type);
  using Item = std::conditional_t<format.bits == 16, uint16_t, uint8_t>;
  static double decode(Item item) { return format.decode(item); }
  static Item encode(double value) { return static_cast<Item>(format.encode(value)); }
};

struct BFloat16Codec : SmallFloatCodec<DType::BFloat16> {
  static double decode(Item item) { return std::bit_cast<float>(uint32_t{item} << 16U); }
};

/// Decodes without a branch, so that loops can be vectorised.
struct Float16Codec : SmallFloatCodec<DType::Float16> {
  static double decode(Item item) {
    const uint32_t sign = (item & 0x8000U) << 16U, magnitude = item & 0x7fffU;
    // Read as a float32, the shifted bits are right but for the exponent's bias.
    const float finite = std::bit_cast<float>(magnitude << 13U) * 0x1p112F;
    const uint32_t special = magnitude > format.largest_code() ? 0x7f800000 : 0;
    return std::bit_cast<float>(std::bit_cast<uint32_t>(finite) | special | sign);
  }
};

/// E8M0 is an exponent alone. It has no sign and no zero.
struct ExponentCodec {
  using Item = uint8_t;
  static constexpr FloatFormat format = float_format(DType::Float8E8M0);
  static constexpr Item nan = 0xff;

  static double decode(Item item) {
    return item == nan ? std::numeric_limits<double>::quiet_NaN()
                       : power_of_two(item + format.min_exponent);
  }
  static Item encode(double value) {
    return value > 0 ? std::clamp(format.round_to_code(value), 1U, nan + 1U) - 1 : nan;
  }
};

void with_integer_codec(DType dtype, auto action) {
  switch (dtype) {
  case DType::Bool:
    return action(BoolCodec{});
  case DType::Int4:
    return action(IntegerCodec<int8_t, 4>{});
  case DType::Int8:
    return action(IntegerCodec<int8_t>{});
  case DType::Int16:
    return action(IntegerCodec<int16_t>{});
  case DType::Int32:
    return action(IntegerCodec<int32_t>{});
  case DType::Int64:
    return action(IntegerCodec<int64_t>{});
  case DType::UInt4:
    return action(IntegerCodec<uint8_t, 4>{});
  case DType::UInt8:
    return action(IntegerCodec<uint8_t>{});
  case DType::UInt16:
    return action(IntegerCodec<uint16_t>{});
  case DType::UInt32:
    return action(IntegerCodec<uint32_t>{});
  default:
    assert(dtype == DType::UInt64 || dtype == DType::String);
    return action(IntegerCodec<uint64_t>{});
  }
}

void with_codec(DType dtype, auto action) {
  switch (dtype) {
  case DType::Float4E2M1:
    return action(SmallFloatCodec<DType::Float4E2M1>{});
  case DType::Float8E4M3FN:
    return action(SmallFloatCodec<DType::Float8E4M3FN>{});
  case DType::Float8E4M3FNUZ:
    return action(SmallFloatCodec<DType::Float8E4M3FNUZ>{});
  case DType::Float8E5M2:
    return action(SmallFloatCodec<DType::Float8E5M2>{});
  case DType::Float8E5M2FNUZ:
    return action(SmallFloatCodec<DType::Float8E5M2FNUZ>{});
  case DType::Float8E8M0:
    return action(ExponentCodec{});
  case DType::Float16:
    return action(Float16Codec{});
  case DType::BFloat16:
    return action(BFloat16Codec{});
  case DType::Float32:
    return action(HardwareFloatCodec<float>{});
  case DType::Float64:
    return action(HardwareFloatCodec<double>{});
  default:
    return with_integer_codec(dtype, action);
  }
}

template <typename Codec, typename Value>
void decode_each(Codec, const std::byte* items, std::span<Value> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    typename Codec::Item item;
    std::memcpy(&item, items + i * sizeof item, sizeof item);
    values[i] = static_cast<Value>(Codec::decode(item));
  }
}

template <typename Codec, typename Value>
void encode_each(Codec, std::span<const Value> values, std::byte* items) {
  for (size_t i = 0; i < values.size(); ++i) {
    const typename Codec::Item item = Codec::encode(values[i]);
    std::memcpy(items + i * sizeof item, &item, sizeof item);
  }
}

template <typename Value>
void with_codec_for(DType dtype, auto action) {
  if constexpr (std::is_integral_v<Value>)
    with_integer_codec(dtype, action);
  else
    with_codec(dtype, action);
}

template <typename Value>
void decode(DType dtype, const std::byte* items, std::span<Value> values) {
  with_codec_for<Value>(dtype, [&](auto codec) { decode_each(codec, items, values); });
}

template <typename Value>
void encode(DType dtype, std::span<const Value> values, std::byte* items) {
  with_codec_for<Value>(dtype, [&](auto codec) { encode_each(codec, values, items); });
}

} // namespace culpa::codec
