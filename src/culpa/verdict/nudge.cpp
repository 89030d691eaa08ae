#include "culpa/verdict/nudge.h"

#include <bit>
#include <cmath>

#include "culpa/support/random.h"
#include "culpa/verdict/blocks.h"
#include "culpa/verdict/precision.h"

namespace culpa {
namespace {

/// The bits of a double that are zero in a value which is exact at `precision`.
uint64_t inexact_bits(DType precision) {
  const int high_half = mantissa_bits(precision) / 2;
  return (uint64_t{1} << (mantissa_bits(DType::Float64) - high_half)) - 1;
}

/// The largest magnitude that is nudged. The largest float16 serves as a mask's infinity.
double nudge_ceiling(DType dtype) { return dtype == DType::Float16 ? 65000 : kSentinelMagnitude; }

} // namespace

bool can_nudge(DType dtype) { return is_continuous(dtype) && !is_complex(dtype); }

Tensor make_nudge(const Tensor& value, DType precision, NudgePlan plan) {
  precision = coarser(precision, value.dtype());
  const uint64_t inexact = inexact_bits(precision);
  const double ceiling = nudge_ceiling(value.dtype());
  const double smallest_normal = std::ldexp(1.0, min_exponent(precision));
  const double last_place = ulp(precision, 1);
  // For each value of a byte that is drawn, the units to move by.
  std::array<double, 256> moves{};
  for (size_t draw = 0; draw < moves.size(); ++draw)
    moves[draw] =
        last_place * (plan.amplitude == 0 ? static_cast<double>(draw % 3) - 1
                                          : (draw & 1 ? plan.amplitude : -plan.amplitude));
  Random random(plan.seed);
  Tensor nudge(nudge_dtype(value.dtype()), value.shape());
  for_each_block(value, [&](Block block) {
    Block::Buffer numbers = block.read(value);
    std::array<uint64_t, Block::kCapacity / 8> draws;
    std::generate_n(draws.begin(), (block.size + 7) / 8, [&] { return random.bits(); });
    for (size_t i = 0; i < block.size; ++i) {
      const auto bits = std::bit_cast<uint64_t>(numbers[i]);
      const double binade = std::max(binade_of(numbers[i]), smallest_normal);
      const double step = binade * moves[draws[i / 8] >> (i % 8 * 8) & 0xff];
      // Adding negative zero changes nothing, not even the sign of a zero.
      numbers[i] = (bits & inexact) && std::abs(numbers[i]) < ceiling ? step : -0.0;
    }
    block.write(nudge, numbers);
  });
  return nudge;
}

Tensor rebased(const Tensor& rerun, const Tensor& still, const Tensor& expected) {
  Tensor moved(expected.dtype(), expected.shape());
  for_each_block(expected, [&](Block block) {
    const Block::Buffer after = block.read(rerun), before = block.read(still);
    Block::Buffer numbers = block.read(expected);
    for (size_t i = 0; i < block.size; ++i) {
      const double movement = after[i] - before[i];
      if (is_continuous(expected.dtype()) && std::isfinite(movement))
        numbers[i] += movement;
      else if (!agree(after[i], before[i]))
        numbers[i] = after[i];
    }
    block.write(moved, numbers);
  });
  return moved;
}

} // namespace culpa
