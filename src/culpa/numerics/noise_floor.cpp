#include "culpa/numerics/noise_floor.h"

#include <memory>

#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// A row is the last axis, or as many of the last axes as make it this long.
constexpr int64_t kShortestRow = 16;
/// The median of a longer row is estimated from about this many of its elements.
constexpr int64_t kSamplesPerRow = 64;

int64_t row_length(const Tensor& tensor) {
  int64_t length = is_complex(tensor.dtype()) ? 2 : 1;
  for (size_t axis = tensor.rank(); axis > 0 && length < kShortestRow; --axis)
    length *= tensor.shape()[axis - 1];
  return std::max<int64_t>(length, 1);
}

/// Zero if there are none. It reorders them.
double median(std::vector<double>& numbers) {
  if (numbers.empty())
    return 0;
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  std::ranges::nth_element(numbers, middle);
  return *middle;
}

/// Calls `visit(row, first, stop)` for each run of a block's positions that lies in one row.
template <typename Visit>
void for_each_row(Block block, int64_t length, Visit visit) {
  for (size_t first = 0; first < block.size;) {
    const int64_t row = (block.first + static_cast<int64_t>(first)) / length;
    const size_t stop = std::min<size_t>((row + 1) * length - block.first, block.size);
    visit(row, first, stop);
    first = stop;
  }
}

/// Gathers the floor of one row at a time.
class RowFloor {
public:
  RowFloor(int64_t length, DType precision)
      // An odd stride does not keep meeting the same lane of a tiled layout.
      : stride_(length / kSamplesPerRow | 1), zero_noise_(std::ldexp(1.0, min_exponent(precision))),
        tail_noise_(tail_error(precision) / limits_for(precision).healthy.worst) {}

  /// Masks and exact zeros say nothing about the rounding of the numbers between them.
  void add(double value, double noise) {
    if (!(std::abs(value) < kMaskMagnitude) || noise == kInfinity ||
        (value == 0 && noise <= zero_noise_))
      return;
    peak_ = std::max(peak_, std::abs(value));
    if (to_skip_-- == 0) {
      samples_.push_back(noise);
      to_skip_ = stride_ - 1;
    }
  }

  double take() {
    const double floor = std::max(median(samples_), tail_noise_ * std::min(peak_, 1.0));
    samples_.clear();
    peak_ = 0;
    to_skip_ = 0;
    return floor;
  }

private:
  int64_t stride_;
  double zero_noise_;
  /// Under this noise, the tail of a function such as GELU may be as far off as `tail_error`.
  double tail_noise_;
  std::vector<double> samples_;
  double peak_ = 0;
  int64_t to_skip_ = 0;
};

/// A row that has no floor of its own, such as one of zeros, gets that of a typical row.
void fill_in(std::vector<double>& floors) {
  std::vector<double> known = floors;
  std::erase(known, 0.0);
  std::ranges::replace(floors, 0.0, median(known));
}

} // namespace

NoiseSource with_floor(NoiseSource noise, const Tensor& expected, DType precision) {
  const int64_t length = row_length(expected);
  const auto floors = std::make_shared<std::vector<double>>();
  RowFloor floor(length, precision);
  for_each_block(expected, [&](Block block) {
    const Block::Buffer values = block.read(expected), own = noise(block, values);
    for_each_row(block, length, [&](int64_t row, size_t first, size_t stop) {
      for (size_t i = first; i < stop; ++i)
        floor.add(values[i], own[i]);
      if (block.first + static_cast<int64_t>(stop) == (row + 1) * length)
        floors->push_back(floor.take());
    });
  });
  fill_in(*floors);

  return [noise = std::move(noise), floors, length](Block block, const Block::Buffer& values) {
    Block::Buffer raised = noise(block, values);
    for_each_row(block, length, [&](int64_t row, size_t first, size_t stop) {
      for (size_t i = first; i < stop; ++i)
        raised[i] = std::max(raised[i], (*floors)[row]);
    });
    return raised;
  };
}

} // namespace culpa
