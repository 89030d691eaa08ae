#include "culpa/tensor/dtype.h"

#include <algorithm>
#include <array>
#include <cassert>

#include "culpa/support/error.h"
#include "culpa/tensor/float_format.h"

namespace culpa {
namespace {

enum class Kind { Signed, Unsigned, Float, Complex };

struct Traits {
  DType dtype;
  std::string_view name;
  int bits;
  Kind kind;
};

constexpr auto traits_table = std::to_array<Traits>({
    {DType::Bool, "bool", 8, Kind::Unsigned},
    {DType::Int4, "int4", 4, Kind::Signed},
    {DType::Int8, "int8", 8, Kind::Signed},
    {DType::Int16, "int16", 16, Kind::Signed},
    {DType::Int32, "int32", 32, Kind::Signed},
    {DType::Int64, "int64", 64, Kind::Signed},
    {DType::UInt4, "uint4", 4, Kind::Unsigned},
    {DType::UInt8, "uint8", 8, Kind::Unsigned},
    {DType::UInt16, "uint16", 16, Kind::Unsigned},
    {DType::UInt32, "uint32", 32, Kind::Unsigned},
    {DType::UInt64, "uint64", 64, Kind::Unsigned},
    {DType::Float4E2M1, "float4_e2m1fn", 4, Kind::Float},
    {DType::Float8E4M3FN, "float8_e4m3fn", 8, Kind::Float},
    {DType::Float8E4M3FNUZ, "float8_e4m3fnuz", 8, Kind::Float},
    {DType::Float8E5M2, "float8_e5m2", 8, Kind::Float},
    {DType::Float8E5M2FNUZ, "float8_e5m2fnuz", 8, Kind::Float},
    {DType::Float8E8M0, "float8_e8m0fnu", 8, Kind::Float},
    {DType::Float16, "float16", 16, Kind::Float},
    {DType::BFloat16, "bfloat16", 16, Kind::Float},
    {DType::Float32, "float32", 32, Kind::Float},
    {DType::Float64, "float64", 64, Kind::Float},
    {DType::Complex64, "complex64", 64, Kind::Complex},
    {DType::Complex128, "complex128", 128, Kind::Complex},
    {DType::String, "string", 64, Kind::Unsigned},
    {DType::TFloat32, "tf32", 32, Kind::Float},
});

constexpr const Traits& traits_of(DType dtype) { return traits_table[static_cast<size_t>(dtype)]; }

static_assert(std::ranges::all_of(traits_table,
                                  [](const Traits& row) { return &traits_of(row.dtype) == &row; }),
              "the table must be in the enum's order");

constexpr auto dtypes = [] {
  std::array<DType, static_cast<size_t>(DType::String)> result{};
  std::ranges::transform(std::span(traits_table).first(result.size()), result.begin(),
                         &Traits::dtype);
  return result;
}();

} // namespace

std::span<const DType> all_dtypes() { return dtypes; }

std::string_view name_of(DType dtype) { return traits_of(dtype).name; }

std::optional<DType> dtype_named(std::string_view name) {
  const auto row = std::ranges::find(traits_table, name, &Traits::name);
  if (row == traits_table.end() || row->dtype == DType::TFloat32)
    return std::nullopt;
  return row->dtype;
}

DType precision_named(std::string_view name) {
  using enum DType;
  constexpr auto abbreviations =
      std::to_array<std::pair<DType, std::string_view>>({{Float64, "f64"},
                                                         {Float32, "f32"},
                                                         {TFloat32, "tf32"},
                                                         {Float16, "f16"},
                                                         {BFloat16, "bf16"}});
  for (const auto& [dtype, abbreviation] : abbreviations)
    if (name == abbreviation || name == name_of(dtype))
      return dtype;
  throw Error("precision={} is not valid; expected one of f64, f32, tf32, f16, bf16", name);
}

int bit_width(DType dtype) { return traits_of(dtype).bits; }
size_t item_size(DType dtype) { return (bit_width(dtype) + 7) / 8; }
bool is_float(DType dtype) { return traits_of(dtype).kind == Kind::Float; }
bool is_complex(DType dtype) { return traits_of(dtype).kind == Kind::Complex; }
bool is_integral(DType dtype) { return !is_float(dtype) && !is_complex(dtype); }

bool is_signed(DType dtype) {
  return traits_of(dtype).kind != Kind::Unsigned && dtype != DType::Float8E8M0;
}

DType component_of(DType dtype) {
  if (!is_complex(dtype))
    return dtype;
  return dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}

int mantissa_bits(DType dtype) { return float_format(dtype).mantissa_bits; }
int min_exponent(DType dtype) { return float_format(dtype).min_exponent; }

double ulp(DType dtype, double value) {
  assert(!is_integral(dtype));
  const FloatFormat format = float_format(dtype);
  return power_of_two(format.exponent_of(value)) * power_of_two(-format.mantissa_bits);
}

} // namespace culpa
