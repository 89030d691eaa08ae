#include <set>

#include "culpa/golden/plan.h"

namespace culpa::golden {
namespace {

int64_t prime_after(int64_t number) {
  for (int64_t candidate = std::max<int64_t>(number + 1, 2);; ++candidate) {
    int64_t divisor = 2;
    while (divisor * divisor <= candidate && candidate % divisor != 0)
      ++divisor;
    if (divisor * divisor > candidate)
      return candidate;
  }
}

/// Two whole tiles and a part of a third.
int64_t ragged(const Size& size, int64_t tile) { return round_up(size, prime_after(2 * tile)); }

} // namespace

// The sweep stops at its first failure, so the points that explain most come first.
std::vector<Point> Plan::sweep() const {
  std::vector<Point> points;
  std::set<std::string> ids;
  const auto add = [&](Point point) {
    if (ids.insert(point.id()).second)
      points.push_back(std::move(point));
  };
  const auto add_sizes = [&](size_t k, int64_t tile, std::initializer_list<int64_t> values) {
    for (const int64_t value : values) {
      Point point = nominal;
      point.sizes[k] = {test.sizes[k].name, round_up(test.sizes[k], value), tile};
      add(std::move(point));
    }
  };

  add(nominal);
  Point corner = nominal;
  for (size_t k = 0; k < test.sizes.size(); ++k) {
    const Size& size = test.sizes[k];
    if (is_dynamic(size.name))
      add_sizes(k, nominal.sizes[k].tile,
                {2 * size.value, prime_after(size.value), size.value / 2 + 1, 1});
    for (const int64_t tile : size.tiles)
      add_sizes(k, tile, {size.value, ragged(size, tile), tile + 1, tile - size.step, tile, 1, 0});
    if (!size.tiles.empty())
      corner.sizes[k].value = ragged(size, size.tiles.front());
  }
  add(corner);
  for (const Layout layout : test.layouts) {
    Point point = nominal;
    point.layout = layout;
    add(std::move(point));
  }
  for (const Values values : test.values) {
    Point point = nominal;
    point.values = values;
    add(std::move(point));
  }
  // At zeros and at ties, a function can have several valid gradients.
  for (Point point : test.backward ? points : std::vector<Point>()) {
    point.backward = true;
    if (point.values == Values::AsMade || point.values == Values::Large ||
        point.values == Values::Tiny)
      add(std::move(point));
  }
  return points;
}

} // namespace culpa::golden
