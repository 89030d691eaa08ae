#include "culpa/golden/plan.h"

#include <algorithm>
#include <set>

#include "culpa/golden/inferred_sizes.h"
#include "culpa/golden/point_data.h"
#include "culpa/support/text.h"

namespace culpa::golden {
namespace {

void validate(const Size& size) {
  const auto is_letter = [](unsigned char each) { return std::isalnum(each) || each == '_'; };
  if (size.name.empty() || !std::ranges::all_of(size.name, is_letter))
    throw Error("a size is named '{}'; expected letters, digits and underscores", size.name);
  if (size.step < 1 || size.least < 0 || size.value != round_up(size, size.value))
    throw Error("the size '{}' is {}; expected a multiple of {} from {} on, with a positive step",
                size.name, size.value, size.step, std::max<int64_t>(size.least, 0));
  for (const int64_t tile : size.tiles)
    if (tile < 1)
      throw Error("the size '{}' has a tile of {}; expected at least 1", size.name, tile);
}

void validate(const Test& test) {
  if (!test.inputs || !test.golden || !test.kernel.compile)
    throw Error("the test '{}' is incomplete; expected inputs, a golden and a kernel", test.name);
  std::set<std::string> names;
  for (const Size& size : test.sizes) {
    validate(size);
    if (!names.insert(size.name).second)
      throw Error("there are two sizes named '{}'", size.name);
  }
}

/// Also counts negative axes from the end.
void validate(DynamicAxes& axes, const Tensors& tensors, std::string_view role) {
  if (!axes.empty() && axes.size() != tensors.size())
    throw Error("dynamic_{}s has a length of {}; expected {}, one entry for each {}", role,
                axes.size(), tensors.size(), role);
  for (size_t k = 0; k < axes.size(); ++k)
    for (int64_t& axis : axes[k]) {
      const auto rank = static_cast<int64_t>(tensors[k].rank());
      if (axis < -rank || axis >= rank)
        throw Error("dynamic_{}s names axis {} of {} {}, which is {}", role, axis, role, k,
                    describe(tensors[k]));
      axis += axis < 0 ? rank : 0;
    }
}

Tolerances::Setting setting_of(const Limit& limit, size_t outputs, std::string_view name) {
  if (limit.size() > 1 && limit.size() != outputs)
    throw Error("{} has a length of {}; expected one number, or {}, one for each output", name,
                limit.size(), outputs);
  Tolerances::Setting setting;
  for (size_t k = 0; k < limit.size(); ++k) {
    if (!limit[k])
      continue;
    if (!(*limit[k] >= 0))
      throw Error("{} is {}; expected a number from 0 on", name, *limit[k]);
    if (limit.size() == outputs)
      setting.by_result[k] = *limit[k];
    if (limit.size() == 1)
      setting.overall = limit[k];
  }
  return setting;
}

/// The axes that change with one size, in words.
struct ChangedAxes {
  void add(const Tensors& before, const Tensors& after, const DynamicAxes& axes,
           std::string_view role) {
    for (size_t k = 0; k < std::min({before.size(), after.size(), axes.size()}); ++k)
      for (size_t axis = 0; axis < std::min(before[k].rank(), after[k].rank()); ++axis)
        if (before[k].shape()[axis] != after[k].shape()[axis])
          (std::ranges::count(axes[k], axis) ? marked : unmarked)
              .push_back(fmt::format("axis {} of {} {}", axis, role, k));
  }

  Strings marked, unmarked;
};

bool has_marks(const DynamicAxes& axes) {
  return std::ranges::any_of(axes, [](const auto& each) { return !each.empty(); });
}

/// A size is dynamic if it moves the axes that are marked so.
Strings find_dynamic_sizes(const Test& test, const PointData& nominal) {
  Strings dynamic;
  if (!has_marks(test.dynamic_inputs) && !has_marks(test.dynamic_outputs))
    return dynamic;
  for (size_t k = 0; k < test.sizes.size(); ++k) {
    Point point = nominal.point;
    point.sizes[k].value = round_up(test.sizes[k], 2 * point.sizes[k].value + 1);
    const std::optional<PointData> other = try_make_data(test, point);
    if (!other)
      continue;
    ChangedAxes changed;
    changed.add(nominal.inputs, other->inputs, test.dynamic_inputs, "input");
    changed.add(nominal.expected, other->expected, test.dynamic_outputs, "output");
    if (changed.marked.empty())
      continue;
    if (!changed.unmarked.empty())
      throw Error("{} changes with {}, but only the latter is marked dynamic",
                  changed.unmarked.front(), changed.marked.front());
    dynamic.push_back(test.sizes[k].name);
  }
  if (dynamic.empty())
    throw Error("axes of '{}' are marked dynamic, but the golden takes no other size for them",
                test.name);
  return dynamic;
}

Point nominal_point(const Test& test, uint64_t seed) {
  Point point{.seed = seed};
  for (const Size& size : test.sizes)
    point.sizes.push_back({size.name, size.value, size.tiles.empty() ? 0 : size.tiles.front()});
  return point;
}

template <typename Enum>
bool parse_word(std::string_view word, Enum last, Enum& into) {
  for (uint8_t code = 0; code <= static_cast<uint8_t>(last); ++code)
    if (name_of(Enum{code}) == word) {
      into = Enum{code};
      return true;
    }
  return false;
}

bool parse_count(std::string_view text, int64_t& into) {
  const std::optional<uint64_t> count = parse_whole_number(text, INT64_MAX);
  into = static_cast<int64_t>(count.value_or(0));
  return count.has_value();
}

bool parse_extent(std::string_view word, Point& point) {
  const Strings sides = split(word, '=');
  const auto extent = std::ranges::find(point.sizes, sides.front(), &Point::Extent::name);
  if (sides.size() != 2 || extent == point.sizes.end())
    return false;
  const Strings numbers = split(sides.back(), '/');
  return numbers.size() <= 2 && parse_count(numbers.front(), extent->value) &&
         (numbers.size() == 1 || (parse_count(numbers.back(), extent->tile) && extent->tile > 0));
}

} // namespace

int64_t round_up(const Size& size, int64_t value) {
  return (std::max(value, size.least) + size.step - 1) / size.step * size.step;
}

Plan::Plan(Test given, uint64_t seed) : test(std::move(given)) {
  validate(test);
  PointData first = make_data(test, nominal_point(test, seed));
  validate(test.dynamic_inputs, first.inputs, "input");
  validate(test.dynamic_outputs, first.expected, "output");
  tolerances = {setting_of(test.rtol, first.expected.size(), "rtol"),
                setting_of(test.atol, first.expected.size(), "atol")};
  sizes_are_inferred = test.sizes.empty();
  if (sizes_are_inferred)
    infer_sizes(test, first.inputs);
  first.point = nominal = nominal_point(test, seed);
  dynamic_sizes = find_dynamic_sizes(test, first);
}

bool Plan::is_dynamic(std::string_view size) const {
  return std::ranges::count(dynamic_sizes, size) > 0;
}

Point Plan::parse(std::string_view id) const {
  Point point = nominal;
  for (const std::string& word : split(id, '-'))
    if (word == "backward" && test.backward)
      point.backward = true;
    else if (!parse_word(word, Values::Offset, point.values) &&
             !parse_word(word, Layout::Contiguous, point.layout) && !parse_extent(word, point))
      throw Error("the point '{}' has the unknown part '{}'; expected an id like '{}-large'", id,
                  word, nominal.id());
  return point;
}

Point Plan::example_for(Point point) const {
  point.values = Values::AsMade;
  point.backward = false;
  for (Point::Extent& extent : point.sizes)
    if (is_dynamic(extent.name))
      extent.value = nominal[extent.name];
  return point;
}

} // namespace culpa::golden
