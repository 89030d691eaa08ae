#include "culpa/reproducer/picture.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "culpa/numerics/blocks.h"
#include "culpa/numerics/precision.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

constexpr int64_t kMostRows = 48;
constexpr int64_t kMostColumns = 64;
constexpr int64_t kMostSamples = 400;

double error_of(double actual, double expected) {
  if (std::isfinite(actual) && std::isfinite(expected))
    return std::min(std::abs(actual - expected), std::numeric_limits<double>::max());
  return agree(actual, expected) ? 0 : std::numeric_limits<double>::infinity();
}

int64_t parts_of(const Tensor& tensor) { return is_complex(tensor.dtype()) ? 2 : 1; }

void map_errors(Picture& picture, const Tensor& actual, const Tensor& expected) {
  const int64_t rows = std::min(picture.height, kMostRows);
  const int64_t columns = std::min(picture.width, kMostColumns);
  picture.rows = rows;
  picture.columns = columns;
  picture.errors.resize(rows * columns);

  // Each run of numbers that falls in one cell is taken whole, to keep division out of the loop.
  const int64_t parts = parts_of(expected);
  for_each_block(expected, [&](Block block) {
    const Block::Buffer got = block.read(actual), want = block.read(expected);
    for (size_t i = 0; i < block.size;) {
      const int64_t element = (block.first + static_cast<int64_t>(i)) / parts;
      const int64_t y = element / picture.width, x = element % picture.width;
      const int64_t column = x * columns / picture.width;
      const int64_t next_x = ((column + 1) * picture.width + columns - 1) / columns;
      const size_t end = std::min<size_t>(block.size, (element - x + next_x) * parts - block.first);
      double& cell = picture.errors[y * rows / picture.height * columns + column];
      for (; i < end; ++i)
        cell = std::max(cell, error_of(got[i], want[i]));
    }
  });
}

void add_pair(Picture& picture, const Tensor& actual, const Tensor& expected, int64_t position) {
  auto& [want, got] = picture.pairs.emplace_back();
  load(expected, position, std::span(&want, 1));
  load(actual, position, std::span(&got, 1));
}

} // namespace

Picture picture_of(const Tensor& actual, const Tensor& expected, std::span<const int64_t> worst) {
  if (expected.size() == 0)
    return {};
  Picture picture{.width = 1};
  for (const int64_t size : expected.shape())
    if (size > 1)
      picture.width = size;
  picture.height = expected.size() / picture.width;
  map_errors(picture, actual, expected);

  const int64_t parts = parts_of(expected);
  for (const int64_t index : worst)
    for (int64_t part = 0; part < parts; ++part)
      add_pair(picture, actual, expected, index * parts + part);
  // An even stride could land in the same column every time, so each sample is shifted.
  const int64_t count = real_count(expected), samples = std::min(count, kMostSamples);
  for (int64_t k = 0; k < samples; ++k)
    add_pair(picture, actual, expected, k * count / samples + k * k % (count / samples));
  return picture;
}

} // namespace culpa
