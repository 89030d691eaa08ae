#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "culpa/alignment/difference.h"
#include "culpa/numerics/layout_diagnosis.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/gather.h"

namespace culpa::alignment {
namespace {

constexpr size_t kMostRepairs = 16;
/// A fused weight holds at most so many others.
constexpr int64_t kMostBlocks = 16;

/// A part of a fused weight, or with no length all of a weight.
struct Part {
  size_t axis = 0;
  int64_t start = 0;
  int64_t length = 0;

  Tensor of(const Tensor& tensor) const {
    return length == 0 ? tensor : tensor.slice(axis, start, start + length);
  }
  std::string describe(const Tensor& tensor, const std::string& name) const {
    if (length == 0)
      return fmt::format("'{}'", name);
    const char* unit = tensor.rank() == 1 ? "elements" : axis == 0 ? "rows" : "columns";
    return fmt::format("'{}' ({} {} to {})", name, unit, start, start + length - 1);
  }
};

/// The reference's weight, put in the place of the trial's.
struct Repair {
  std::array<ValueId, 2> weights;
  std::array<Part, 2> parts;
  /// From the reference's part to the trial's.
  Layout layout;
};

/// The parts of `fused` that could hold `weight`, counting from either end.
std::vector<Part> places_for(const Tensor& weight, const Tensor& fused) {
  if (weight.size() == fused.size())
    return {Part()};
  if (squeezed(weight.shape()).size() != squeezed(fused.shape()).size())
    return {};
  std::vector<Part> places;
  for (const size_t axis : std::set<size_t>{0, fused.rank() - 1}) {
    const int64_t total = fused.shape()[axis], others = fused.size() / total;
    const int64_t length = weight.size() / others;
    if (length * others != weight.size() || length > total || length * kMostBlocks < total)
      continue;
    std::set<int64_t> starts;
    for (int64_t start = 0; start + length <= total; start += length)
      starts.insert({start, total - length - start});
    for (const int64_t start : starts)
      places.push_back({axis, start, length});
  }
  return places;
}

std::vector<ValueId> weights_of(const Side& side, const NodeSet& nodes) {
  std::vector<ValueId> weights = constants_read(side, nodes);
  std::erase_if(weights, [&](ValueId id) { return side.values->at(id).size() < 2; });
  return weights;
}

class WeightRepairer {
public:
  explicit WeightRepairer(ModelPair& models) : models_(models) {}

  /// Every way to put one of the reference's weights into the trial that changes something.
  std::vector<Repair> repairs_for(const Stretch& stretch) const {
    std::vector<Repair> repairs;
    for (const ValueId theirs : weights_of(models_.reference, stretch.nodes[kReference])) {
      std::vector<Repair> ways = ways_to_place(theirs, stretch);
      // Where the weight is there already, only its orientation is in question.
      if (const auto found = std::ranges::find_if(ways, [&](auto& way) { return is_idle(way); });
          found != ways.end())
        std::erase_if(ways, [&, place = *found](const Repair& way) {
          return is_idle(way) || way.weights != place.weights ||
                 way.parts[kTrial].start != place.parts[kTrial].start ||
                 way.parts[kReference].start != place.parts[kReference].start;
        });
      repairs.insert(repairs.end(), ways.begin(), ways.end());
    }
    if (repairs.size() > kMostRepairs)
      repairs.erase(repairs.begin() + kMostRepairs, repairs.end());
    return repairs;
  }

  Stretch repaired(Stretch stretch, const Repair& repair) const {
    const Tensor& own = models_.trial.values->at(repair.weights[kTrial]);
    Tensor weight(own.dtype(), own.shape());
    assign(weight, own);
    Tensor part = repair.parts[kTrial].of(weight);
    assign(part, cast(repair.layout.apply(held(kReference, repair)), own.dtype()));
    const auto values = std::make_shared<Values>(*stretch.values);
    values->set(repair.weights[kTrial], weight);
    stretch.values = values;
    return stretch;
  }

  /// Requires a repair that made its stretch right.
  Difference diagnose(const Repair& repair) {
    const Tensor own = held(kTrial, repair), right = repair.layout.apply(held(kReference, repair));
    const std::string start = "The weight " + title(kTrial, repair),
                      theirs = title(kReference, repair);
    const Fingerprint fingerprint(own);
    const std::string slip = diagnose_layout(own, right);
    std::string cause, sentence;
    if (!slip.empty()) {
      cause = slip;
      sentence = fmt::format("{} is {}.", start, slip);
    } else if (!fingerprint.is_distinctive) {
      cause = "not loaded";
      sentence = fmt::format("{} is {} throughout, so it was probably not loaded.", start,
                             format_element(own, 0));
    } else if (const auto other = all_weights().find(own, fingerprint, models_.tolerance)) {
      cause = "swapped";
      sentence = fmt::format("{} was swapped: it holds the reference's '{}'.", start,
                             models_.reference.graph.value(other->key).name);
    } else {
      cause = "not loaded";
      sentence = start + " equals none of the reference's, so it was probably not loaded.";
    }
    return {{fmt::format("{} With the reference's {} in its place, these nodes are right.",
                         sentence, theirs)},
            cause};
  }

  /// The reference's weights for which the trial's nodes have no place at all.
  Difference find_missing(const Stretch& stretch) const {
    Difference difference;
    for (const ValueId id : weights_of(models_.reference, stretch.nodes[kReference]))
      if (applies_as_many(stretch) && ways_to_place(id, stretch).empty())
        difference.sentences.push_back(fmt::format("It has no weight like the reference's '{}'.",
                                                   models_.reference.graph.value(id).name));
    return difference;
  }

private:
  /// Where ops were fused or folded, weights went with them.
  static bool applies_as_many(const Stretch& stretch) {
    return stretch.nodes[kTrial].size() == 1 && stretch.nodes[kReference].size() == 1;
  }

  Tensor held(size_t side, const Repair& repair) const {
    return repair.parts[side].of(models_.side(side).values->at(repair.weights[side]));
  }

  std::string title(size_t side, const Repair& repair) const {
    const Side& own = models_.side(side);
    const ValueId id = repair.weights[side];
    return repair.parts[side].describe(own.values->at(id), own.graph.value(id).name);
  }

  bool is_idle(const Repair& repair) const {
    const Tensor own = held(kTrial, repair),
                 right = repair.layout.in_order(held(kReference, repair));
    return estimate_distance(own, right) <= models_.tolerance &&
           distance(own, right) <= models_.tolerance;
  }

  std::vector<Repair> ways_to_place(ValueId theirs, const Stretch& stretch) const {
    const Tensor& right = models_.reference.values->at(theirs);
    std::vector<Repair> ways;
    for (const ValueId ours : weights_of(models_.trial, stretch.nodes[kTrial])) {
      const Tensor& own = models_.trial.values->at(ours);
      const size_t fused = own.size() >= right.size() ? kTrial : kReference;
      for (const Part& place : fused == kTrial ? places_for(right, own) : places_for(own, right)) {
        std::array<Part, 2> parts;
        parts[fused] = place;
        for (const Layout& layout : Layout::all_between(parts[kReference].of(right).shape(),
                                                        parts[kTrial].of(own).shape()))
          if (layout.keeps_axes())
            ways.push_back({{ours, theirs}, parts, layout});
      }
    }
    return ways;
  }

  const TensorIndex& all_weights() {
    if (!index_) {
      Side& reference = models_.reference;
      index_.emplace();
      for (const ValueId id : weights_of(reference, reference.graph.all_nodes()))
        index_->add(id, reference.values->at(id), reference.fingerprint(id));
    }
    return *index_;
  }

  ModelPair& models_;
  std::optional<TensorIndex> index_;
};

} // namespace

std::vector<Difference> compare_weights(ModelPair& models, const std::vector<Stretch>& stretches) {
  WeightRepairer repairer(models);
  std::vector<Difference> differences(stretches.size());
  std::vector<std::pair<size_t, Repair>> repairs;
  std::vector<Stretch> trials;
  size_t bytes = 0;
  const auto try_repairs = [&] {
    run(models, addresses_of(trials), /*is_screened=*/true);
    for (size_t k = 0; k < trials.size(); ++k)
      if (const auto& [index, repair] = repairs[k];
          trials[k].outcome.passes() && differences[index].cause.empty())
        differences[index] = repairer.diagnose(repair);
    repairs.clear();
    trials.clear();
    bytes = 0;
  };
  for (size_t index = 0; index < stretches.size(); ++index) {
    differences[index] = repairer.find_missing(stretches[index]);
    for (const Repair& repair : repairer.repairs_for(stretches[index])) {
      repairs.emplace_back(index, repair);
      trials.push_back(repairer.repaired(stretches[index], repair));
      bytes += models.trial.values->at(repair.weights[kTrial]).byte_size();
      if (bytes > models.batch_bytes)
        try_repairs();
    }
  }
  try_repairs();
  return differences;
}

} // namespace culpa::alignment
