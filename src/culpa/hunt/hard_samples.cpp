#include "culpa/hunt/hard_samples.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "culpa/hunt/inputs.h"
#include "culpa/hunt/reference_run.h"
#include "culpa/numerics/blocks.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/random.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

/// What becomes of a value further on in the graph.
struct Fate {
  /// It decides a shape, or enters a body, where it may decide how long a loop runs.
  bool steers = false;
  bool becomes_float = false;
};

std::vector<Fate> fates_of(const Graph& graph, const Values& values) {
  std::vector<Fate> fates(graph.values().size());
  for (const Node& node : graph.nodes() | std::views::reverse) {
    Fate later{.steers = node.has_body};
    for (const ValueId id : node.outputs) {
      const Tensor* result = values.find(id);
      later.steers |= fates[id].steers;
      later.becomes_float |= fates[id].becomes_float || (result && !is_integral(result->dtype()));
    }
    for (const auto [id, use] : node.inputs) {
      fates[id].steers |= use == Use::Static || (use == Use::Data && later.steers);
      fates[id].becomes_float |= use == Use::Data && later.becomes_float;
    }
  }
  return fates;
}

/// Where an element stands: its position, and that of its input among those that are varied.
struct Place {
  size_t element = 0;
  size_t input = 0;
  DType dtype = DType::Float32;
};

/// Gives some of a sample's inputs other values.
class Variation {
public:
  Variation(const Sample& first, uint64_t seed) : first_(first), seed_(seed) {}

  void add_input(size_t position) { positions_.push_back(position); }
  bool is_empty() const { return positions_.empty(); }

  /// `draw` gives each element, as a double or an int64_t.
  template <typename Draw>
  Sample with(Draw draw) const {
    Sample sample = first_;
    Random random(seed_);
    for (size_t input = 0; input < positions_.size(); ++input) {
      Tensor& tensor = sample[positions_[input]].tensor;
      std::vector<std::invoke_result_t<Draw, Random&, Place>> values(tensor.size());
      for (size_t element = 0; element < values.size(); ++element)
        values[element] = draw(random, Place{element, input, tensor.dtype()});
      tensor = Tensor(tensor.dtype(), tensor.shape());
      store(tensor, 0, values);
    }
    return sample;
  }

private:
  const Sample& first_;
  uint64_t seed_;
  std::vector<size_t> positions_;
};

/// Multiples of a half, which are ties for a rounding, and often equal to each other.
double draw_half(Random& random, Place) { return std::floor(random.between(-8, 9)) / 2; }
double draw_odd_half(Random& random, Place) { return std::floor(random.between(-4, 4)) + 0.5; }

/// Far enough from zero to overflow an exponential, and to cancel in a one-pass variance.
auto draw_near(double centre) {
  return [=](Random& random, Place) { return centre + random.between(-1, 1); };
}

/// Never zero, which could be a divisor. Bytes take their whole range.
int64_t draw_signed(Random& random, Place place) {
  const uint64_t most = bit_width(place.dtype) > 8 ? 7 : (is_signed(place.dtype) ? 127 : 255);
  const auto size = static_cast<int64_t>(1 + random.bits() % most);
  return is_signed(place.dtype) && random.bits() % 2 == 0 ? -size : size;
}

/// Large numbers that take `share` of their format's bits. Between two inputs, they meet both small
/// numbers and each other.
auto draw_large(double share) {
  return [=](Random& random, Place place) {
    const int64_t small = draw_signed(random, place);
    if ((place.element >> (place.input % 2)) % 2 == 1)
      return small;
    const uint64_t top = uint64_t{1} << static_cast<int>(share * (bit_width(place.dtype) - 2));
    const auto size = static_cast<int64_t>(top + random.bits() % top);
    return small < 0 ? -size : size;
  };
}

/// Whether every number is finite, and within what a target of this precision can hold.
bool is_in_range(const Tensor& tensor, DType precision) {
  constexpr double kLargestHalf = 65504;
  if (is_integral(tensor.dtype()))
    return true;
  const double limit = precision == DType::Float16 ? kLargestHalf : kInfinity;
  bool fits = true;
  for_each_block(tensor, [&](Block block) {
    const Block::Buffer values = block.read(tensor);
    for (size_t i = 0; i < block.size; ++i)
      fits &= std::abs(values[i]) < limit;
  });
  return fits;
}

/// Back ends part ways after an overflow, even one that a later op hides.
bool overflows(const Graph& graph, const Values& values, const Values& first, DType precision) {
  return std::ranges::any_of(live_results(graph, graph.all_nodes()), [&](ValueId id) {
    return values.find(id) && first.find(id) && !is_in_range(values.at(id), precision) &&
           is_in_range(first.at(id), precision);
  });
}

} // namespace

std::vector<HardSample> make_hard_samples(const Graph& graph, const InputOptions& options,
                                          const Sample& first, const Values& values) {
  const std::vector<Fate> fates = fates_of(graph, values);
  Variation floats(first, options.seed), integers = floats, wide = floats;
  for (size_t position = 0; position < first.size(); ++position) {
    const Input& input = graph.inputs()[position];
    const Fate fate = fates[input.value];
    const int bits = bit_width(input.dtype);
    if (fate.steers || !is_free(graph, input, options, first[position].tensor.shape()))
      continue;
    if (is_float(input.dtype) && bits >= 16)
      floats.add_input(position);
    // Wide integers that end up in floats are mostly positions and counts.
    if (!is_integral(input.dtype) || input.dtype == DType::Bool || input.dtype == DType::String ||
        bits < 8 || (fate.becomes_float && bits > 8))
      continue;
    integers.add_input(position);
    if (bits > 8)
      wide.add_input(position);
  }

  std::vector<HardSample> samples;
  if (!floats.is_empty()) {
    samples.push_back({"rounding ties", {floats.with(draw_half), floats.with(draw_odd_half)}});
    samples.push_back({"an offset", {floats.with(draw_near(100)), floats.with(draw_near(8))}});
  }
  if (!integers.is_empty())
    samples.push_back({"a wider range of integers", {integers.with(draw_signed)}});
  // The smaller ones leave room for a sum, and for a product.
  if (!wide.is_empty())
    samples.push_back(
        {"large integers",
         {wide.with(draw_large(1)), wide.with(draw_large(0.85)), wide.with(draw_large(0.47))}});
  return samples;
}

std::optional<std::pair<Sample, SharedValues>>
choose_candidate(const Prober& prober, const HardSample& hard, const Values& first) {
  const Model& model = *prober.model;
  const DType precision = prober.policy.precision;
  for (const Sample& sample : hard.candidates) {
    const auto fits = [&](const NamedTensor& input) {
      return is_in_range(input.tensor, precision);
    };
    if (!std::ranges::all_of(sample, fits))
      continue;
    try {
      const SharedValues values = capture_valid(model, *prober.reference, sample);
      if (!model.may_be_undefined(*values, model.graph().all_nodes()) &&
          !overflows(model.graph(), *values, first, precision))
        return std::pair(sample, values);
    } catch (const Fault&) {
      continue;
    }
  }
  return std::nullopt;
}

} // namespace culpa
