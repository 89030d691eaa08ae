#include "culpa/numerics/pattern.h"

#include <numeric>
#include <ranges>

#include <fmt/core.h>

#include "culpa/support/text.h"

namespace culpa {
namespace {

/// Calls `visit` with the coordinates of each true element.
template <typename Visit>
void for_each_wrong(const Tensor& wrong, Visit visit) {
  std::vector<int64_t> at(wrong.rank());
  for (const char flag : wrong.bytes()) {
    if (flag)
      visit(at);
    for (size_t axis = at.size(); axis-- > 0; at[axis] = 0)
      if (++at[axis] < wrong.shape()[axis])
        break;
  }
}

/// One axis, and which of its positions have an error.
struct Axis {
  std::string some(int64_t count) const {
    return fmt::format("{}{}", count == 1 ? noun : counted(count, noun), suffix);
  }
  int64_t full_tiles() const { return tile > 0 ? length / tile * tile : length; }

  /// Empty unless the errors are confined along it.
  std::string part() const {
    const auto count = static_cast<int64_t>(hits.size());
    const int64_t first = hits.front(), last = hits.back();
    if (count == length)
      return {};
    if (last - first + 1 == count) {
      if (last == length - 1)
        return "the last " + some(count);
      if (first == 0)
        return "the first " + some(count);
      return count == 1 ? fmt::format("{} {}{}", noun, first, suffix)
                        : fmt::format("{}s {} to {}{}", noun, first, last, suffix);
    }
    int64_t period = 0;
    for (const int64_t hit : hits)
      period = std::gcd(period, hit - first);
    if (count < 3 || period == 1)
      return {};
    return fmt::format("one {} in {}{}, from {} on", noun, period, suffix, first);
  }

  std::string noun, suffix;
  int64_t length = 0;
  int64_t tile = 0;
  std::vector<int64_t> hits;
};

std::vector<Axis> axes_of(const Tensor& wrong, std::span<const Tiling> tilings) {
  const size_t rank = wrong.rank();
  std::vector<std::vector<bool>> is_hit;
  for (const int64_t length : wrong.shape())
    is_hit.emplace_back(length);
  for_each_wrong(wrong, [&](const std::vector<int64_t>& at) {
    for (size_t k = 0; k < rank; ++k)
      is_hit[k][at[k]] = true;
  });

  std::vector<Axis> axes(rank);
  for (size_t k = 0; k < rank; ++k) {
    Axis& axis = axes[k];
    axis.length = wrong.shape()[k];
    axis.noun = rank == 1 ? "element" : k + 1 == rank ? "column" : k + 2 == rank ? "row" : "slice";
    axis.suffix = k + 2 < rank ? fmt::format(" of axis {}", k) : "";
    for (int64_t position = 0; position < axis.length; ++position)
      if (is_hit[k][position])
        axis.hits.push_back(position);
    if (const auto found = std::ranges::find(tilings, axis.length, &Tiling::length);
        found != tilings.end() && found->tile < axis.length)
      axis.tile = found->tile;
  }
  return axes;
}

/// Empty unless every error lies past the full tiles of one axis or another.
std::string in_tails(const Tensor& wrong, const std::vector<Axis>& axes) {
  // A tail is named if some error lies in it and in no other.
  std::vector<bool> is_needed(axes.size());
  bool is_confined = true;
  for_each_wrong(wrong, [&](const std::vector<int64_t>& at) {
    size_t tails = 0, last = 0;
    for (size_t k = 0; k < axes.size(); ++k)
      if (at[k] >= axes[k].full_tiles()) {
        ++tails;
        last = k;
      }
    is_confined &= tails > 0;
    if (tails == 1)
      is_needed[last] = true;
  });
  Strings parts;
  for (size_t k = 0; is_confined && k < axes.size(); ++k)
    if (is_needed[k])
      parts.push_back(fmt::format("the last {}, past the last full tile of {}",
                                  axes[k].some(axes[k].length - axes[k].full_tiles()),
                                  axes[k].tile));
  return join(parts, ", and ");
}

} // namespace

std::string where_errors_lie(const Tensor& wrong, std::span<const Tiling> tilings) {
  const std::vector<Axis> axes = axes_of(wrong, tilings);
  if (axes.empty() || axes.front().hits.empty())
    return {};
  if (const std::string tails = in_tails(wrong, axes); !tails.empty())
    return "only " + tails;
  Strings parts;
  for (const Axis& axis : axes | std::views::reverse)
    if (std::string part = axis.part(); !part.empty())
      parts.push_back(std::move(part));
  return parts.empty() ? "" : "only " + join(parts, " of ");
}

} // namespace culpa
