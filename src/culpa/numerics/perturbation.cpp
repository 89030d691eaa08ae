#include "culpa/numerics/perturbation.h"

#include "culpa/compare/compare.h"
#include "culpa/numerics/blocks.h"
#include "culpa/numerics/error_bound.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/random.h"

namespace culpa {
namespace {

/// Adding negative zero changes nothing, not even the sign of a zero.
constexpr double kNoMove = -0.0;

/// For each value of a byte that is drawn, the share of its binade that a number moves by.
using Moves = std::array<double, 256>;

Block::Buffer draw_moves(Random& random, const Moves& moves, size_t count) {
  Block::Buffer drawn;
  for (size_t first = 0; first < count; first += 8) {
    const uint64_t bits = random.bits();
#pragma GCC unroll 8
    for (size_t byte = 0; byte < 8; ++byte)
      drawn[first + byte] = moves[bits >> (byte * 8) & 0xff];
  }
  return drawn;
}

/// The bits of a double that are zero in a value which is exact at `precision`.
uint64_t inexact_bits(DType precision) {
  const int high_half = mantissa_bits(precision) / 2;
  return (uint64_t{1} << (mantissa_bits(DType::Float64) - high_half)) - 1;
}

/// The largest magnitude that is perturbed. The largest float16 serves as a mask's infinity.
double perturbation_ceiling(DType dtype) {
  return dtype == DType::Float16 ? 65000 : kSentinelMagnitude;
}

/// A 16-bit result is summed in float32, so its gain counts only for the error that float32 may
/// have.
double gain_in(DType precision, double gain) {
  const auto allowed = [](DType format) { return large_amplitude(format) * ulp(format, 1); };
  return std::max(1.0, gain * std::min(1.0, allowed(DType::Float32) / allowed(precision)));
}

} // namespace

bool can_perturb(DType dtype) { return is_continuous(dtype) && !is_complex(dtype); }

Tensor make_perturbation(const Tensor& value, DType precision, PerturbationPlan plan) {
  precision = coarser(precision, value.dtype());
  const uint64_t inexact = inexact_bits(precision);
  const double gain = gain_in(precision, plan.rounding.gain);
  // The result of such an op may be a round number by chance, or because it saturates.
  const bool moves_exact = gain > 1 || plan.rounding.is_absolute || plan.rounding.moves_exact;
  const double ceiling = perturbation_ceiling(value.dtype());
  const double last_place = ulp(precision, 1);
  const double least_binade =
      plan.rounding.is_absolute ? tail_error(precision) / (large_amplitude(precision) * last_place)
                                : std::ldexp(1.0, min_exponent(precision));
  // Back ends are free to flush subnormal numbers to zero, except in float16.
  const double flushed_below =
      precision == DType::Float16 || plan.rounding.is_absolute ? 0 : least_binade;
  // Some libraries truncate to TF32. That shrinks every product, and so adds up from layer to
  // layer.
  const double shrinkage = precision == DType::TFloat32 && plan.amplitude == 0 ? last_place : 0;
  Moves moves{};
  for (size_t draw = 0; draw < moves.size(); ++draw)
    moves[draw] = gain * last_place *
                  (plan.amplitude == 0 ? static_cast<double>(draw % 3) - 1
                                       : (draw & 1 ? plan.amplitude : -plan.amplitude));
  Random random(plan.seed);
  Tensor perturbation(perturbation_dtype(value.dtype()), value.shape());
  for_each_block(value, [&](Block block) {
    const Block::Buffer steps = draw_moves(random, moves, block.size);
    Block::Buffer numbers = block.read(value);
    // With no branch and no test of an integer, this loop is vectorised.
    for (size_t i = 0; i < block.size; ++i) {
      const double number = numbers[i];
      const auto high_half = std::bit_cast<double>(std::bit_cast<uint64_t>(number) & ~inexact);
      const double step = steps[i] - std::copysign(shrinkage, number);
      const double moved = std::max(binade_of(number), least_binade) * step;
      const double if_inexact = high_half != number || moves_exact ? moved : kNoMove;
      const bool is_flushed = std::abs(number) < flushed_below && number != 0 && steps[i] != 0;
      numbers[i] = is_flushed ? -number : std::abs(number) < ceiling ? if_inexact : kNoMove;
    }
    block.write(perturbation, numbers);
  });
  return perturbation;
}

bool is_same_function(const Tensor& unperturbed, const Tensor& expected) {
  constexpr double kWidestGap = 0.25;
  if (!is_continuous(expected.dtype()))
    return true;
  const Comparison gap = compare(cast(unperturbed, expected.dtype()), expected, {});
  return gap.rms_error <= std::max(kWidestGap * gap.rms_expected, tail_error(expected.dtype()));
}

Tensor rebased(const Tensor& rerun, const Tensor& unperturbed, const Tensor& expected) {
  Tensor moved(expected.dtype(), expected.shape());
  for_each_block(expected, [&](Block block) {
    const Block::Buffer after = block.read(rerun), before = block.read(unperturbed);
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
