#include "culpa/golden/point.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "culpa/support/error.h"
#include "culpa/support/random.h"
#include "culpa/support/text.h"
#include "culpa/tensor/elements.h"

namespace culpa::golden {
namespace {

const Point::Extent& find(const Point& point, std::string_view size) {
  const auto found = std::ranges::find(point.sizes, size, &Point::Extent::name);
  if (found == point.sizes.end())
    throw Error("the test has no size '{}'", size);
  return *found;
}

double draw(Random& random, DType dtype) {
  if (dtype == DType::Float8E8M0) // It has only positive powers of two.
    return std::exp2(std::floor(random.between(-4, 4)));
  if (!is_integral(dtype))
    return random.between(-1, 1);
  const double count = std::exp2(dtype == DType::Bool ? 1 : std::min(bit_width(dtype), 8));
  return std::floor(random.between(0, count)) - (is_signed(dtype) ? count / 2 : 0);
}

} // namespace

std::string_view name_of(Values values) {
  return std::array{"as_made",  "large",         "tiny", "signed_zeros", "nan",
                    "infinity", "whole_numbers", "ones", "offset"}
      .at(static_cast<size_t>(values));
}

std::string_view name_of(Layout layout) {
  return std::array{"as_made", "padded_rows", "gaps", "column_major", "misaligned", "contiguous"}
      .at(static_cast<size_t>(layout));
}

int64_t Point::operator[](std::string_view size) const { return find(*this, size).value; }

int64_t Point::tile(std::string_view size) const {
  if (const int64_t tile = find(*this, size).tile)
    return tile;
  throw Error("the size '{}' has no tiles", size);
}

Tensor Point::random(DType dtype, Shape shape) {
  Random random(seed);
  seed = random.bits();
  Tensor tensor(dtype, std::move(shape));
  std::vector<double> numbers(real_count(tensor));
  std::ranges::generate(numbers, [&] { return draw(random, dtype); });
  store(tensor, 0, numbers);
  return tensor;
}

std::string Point::id() const {
  Strings parts;
  for (const auto& [name, value, tile] : sizes)
    parts.push_back(tile ? fmt::format("{}={}/{}", name, value, tile)
                         : fmt::format("{}={}", name, value));
  if (layout != Layout::AsMade)
    parts.emplace_back(name_of(layout));
  if (values != Values::AsMade)
    parts.emplace_back(name_of(values));
  if (backward)
    parts.emplace_back("backward");
  return parts.empty() ? std::string(name_of(values)) : join(parts, "-");
}

} // namespace culpa::golden
