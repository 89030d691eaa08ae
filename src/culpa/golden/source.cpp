#include <algorithm>
#include <cctype>

#include "culpa/golden/source_launch.h"

namespace culpa::golden {

Grid Grid::covering(const Shape& items, const Shape& threads) {
  Grid grid;
  if (std::max(items.size(), threads.size()) > grid.groups.size())
    throw Unavailable("the grid has more than 3 axes");
  for (size_t axis = 0; axis < threads.size(); ++axis) {
    if (threads[axis] < 1)
      throw Unavailable("a group has {} threads along an axis; expected at least 1", threads[axis]);
    grid.threads[axis] = threads[axis];
  }
  for (size_t axis = 0; axis < items.size(); ++axis)
    grid.groups[axis] = (items[axis] + grid.threads[axis] - 1) / grid.threads[axis];
  return grid;
}

Grid grid_for(const Source& source, const Launch& launch) {
  return source.grid ? source.grid(launch)
                     : Grid::covering({element_count(launch.outputs.front().shape)});
}

bool is_empty(const Grid& grid) { return std::ranges::count(grid.groups, 0) > 0; }

std::vector<Scalar> scalars_for(const Source& source, const Launch& launch) {
  if (source.scalars)
    return source.scalars(launch);
  std::vector<Scalar> scalars;
  scalars.reserve(launch.point.sizes.size());
  for (const Point::Extent& extent : launch.point.sizes)
    scalars.emplace_back(static_cast<int32_t>(extent.value));
  return scalars;
}

Strings options_for(const Source& source, const Launch& example) {
  Strings options = source.options;
  for (auto [name, value, tile] : example.point.sizes) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
    if (tile > 0)
      options.push_back(fmt::format("-DTILE_{}={}", name, tile));
  }
  return options;
}

void require_argument_count(size_t declared, size_t tensors, size_t scalars) {
  if (declared != tensors + scalars)
    throw Unavailable("the kernel takes {}, but the test has {} and {}",
                      counted(declared, "argument"), counted(tensors, "tensor"),
                      counted(scalars, "scalar"));
}

} // namespace culpa::golden
