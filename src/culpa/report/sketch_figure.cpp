#include <algorithm>

#include "culpa/report/figures.h"
#include "culpa/report/screen.h"

namespace culpa {
namespace {

constexpr double kBoxWidth = 148;
constexpr double kBoxHeight = 36;
constexpr double kGap = 14;
constexpr double kPitch = kBoxHeight + 20;
constexpr double kMargin = 6;
constexpr size_t kLongestLabel = 21;

/// A place in a layer: a box, or a lane that leads an edge past the layer's boxes.
struct Place {
  size_t layer = 0;
  double width = 0;
  /// Positions among all places.
  std::vector<size_t> above;
  /// Of its middle.
  double x = 0;

  double top() const { return static_cast<double>(layer) * kPitch; }
};

/// The boxes' places come first, in their order.
std::vector<Place> assign_layers(const Sketch& sketch) {
  std::vector<Place> places(sketch.boxes.size(), {.width = kBoxWidth});
  std::vector<std::pair<size_t, size_t>> edges = sketch.edges;
  std::ranges::sort(edges);
  for (const auto& [from, to] : edges)
    places[to].layer = std::max(places[to].layer, places[from].layer + 1);
  // Each box then sinks to just above its first reader, which keeps edges short.
  for (size_t box = sketch.boxes.size(); box-- > 0;) {
    std::optional<size_t> nearest;
    for (const auto& [from, to] : edges)
      if (from == box)
        nearest = std::min(nearest.value_or(places[to].layer), places[to].layer);
    if (nearest)
      places[box].layer = *nearest - 1;
  }

  for (const auto& [from, to] : edges) {
    size_t last = from;
    for (size_t layer = places[from].layer + 1; layer < places[to].layer; ++layer) {
      places.push_back({.layer = layer, .above = {last}});
      last = places.size() - 1;
    }
    places[to].above.push_back(last);
  }
  return places;
}

/// Centres each layer on 0, ordered by what lies above it. Gives the width of the widest.
double spread(std::vector<Place>& places, size_t layers) {
  double widest = 0;
  for (size_t layer = 0; layer < layers; ++layer) {
    std::vector<Place*> members;
    double width = -kGap;
    for (Place& place : places)
      if (place.layer == layer) {
        for (const size_t other : place.above)
          place.x += places[other].x / static_cast<double>(place.above.size());
        members.push_back(&place);
        width += place.width + kGap;
      }
    std::ranges::stable_sort(members, {}, &Place::x);
    double left = -width / 2;
    for (Place* place : members) {
      place->x = left + place->width / 2;
      left += place->width + kGap;
    }
    widest = std::max(widest, width);
  }
  return widest;
}

Markup draw_edges(const std::vector<Place>& places) {
  Markup lines, heads;
  for (const Place& place : places)
    for (const size_t other : place.above) {
      const Place& source = places[other];
      // An edge meets a box on the side of its middle that it comes from.
      const double lean = (place.x - source.x) / 2;
      const double from = source.x + std::clamp(lean, -source.width / 3, source.width / 3);
      const double to = place.x - std::clamp(lean, -place.width / 3, place.width / 3);
      const double start = source.top() + kBoxHeight, end = place.top();
      lines += markup("M{0:.1f} {1}C{0:.1f} {2} {3:.1f} {4} {3:.1f} {5}V{6}", from, start,
                      start + 10, to, start + 4, end - 5, place.width > 0 ? end : end + kBoxHeight);
      if (place.width > 0)
        heads += markup("M{:.1f} {}l-3.5 -6h7z", to, end);
    }
  return markup(R"(<path class="edges" d="{}"/><path class="heads" d="{}"/>)", lines, heads);
}

/// Names from exporters are paths, whose ends tell them apart.
std::string tail_of(std::string_view name) {
  std::string visible = printable(name);
  if (display_width(visible) <= kLongestLabel)
    return visible;
  std::string_view tail = visible;
  tail.remove_prefix(tail.size() - std::min(tail.size(), 4 * kLongestLabel));
  while ((tail.front() & 0xc0) == 0x80 || display_width(tail) >= kLongestLabel)
    tail.remove_prefix(1);
  return fmt::format("\u2026{}", tail);
}

Markup draw_box(const Sketch::Box& box, const Place& place) {
  return markup(R"svg(<g class="box{}" transform="translate({:.1f} {})"><title>{}</title>)svg"
                R"(<rect x="{}" width="{}" height="{}" rx="6"/>)"
                R"(<text class="op" y="15">{}</text><text class="name" y="29">{}</text></g>)",
                box.is_guilty ? " guilty" : "", place.x, place.top(), box.name, -kBoxWidth / 2,
                kBoxWidth, kBoxHeight, tail_of(box.op), tail_of(box.name));
}

} // namespace

Markup draw_sketch(const Sketch& sketch) {
  if (sketch.boxes.empty())
    return {};
  std::vector<Place> places = assign_layers(sketch);
  const Place lowest = std::ranges::max(places, {}, &Place::layer);
  const double width = spread(places, lowest.layer + 1) + 2 * kMargin;
  const double height = lowest.top() + kBoxHeight + 2 * kMargin;
  Markup marks = draw_edges(places);
  for (size_t k = 0; k < sketch.boxes.size(); ++k)
    marks += draw_box(sketch.boxes[k], places[k]);
  return markup(R"(<figure class="sketch"><figcaption>In the model</figcaption>)"
                R"(<svg width="{0}" viewBox="{1} {2} {0} {3}" role="img" )"
                R"(aria-label="The faulty nodes among their neighbours">{4}</svg></figure>)",
                width, -width / 2, -kMargin, height, marks);
}

} // namespace culpa
