#include "culpa/alignment/guesses.h"

#include <algorithm>

#include "culpa/graph/weights.h"
#include "culpa/support/append.h"

namespace culpa::alignment {
namespace {

/// Past this many candidates for one value, its place says too little.
constexpr size_t kMostCandidates = 48;
/// Unrelated tensors are about 1.4 apart, and a tensor is 1 from zero.
constexpr double kSimilar = 0.6;

/// The ops by whose number on the longest way to a value its depth is counted.
enum class Unit : uint8_t { Weights, Sums, Ops };
enum class From : uint8_t { Start, End };

/// A value that is read at a greater depth than its own.
struct Exit {
  ValueId value;
  /// -1 for one that does not depend on the inputs, such as a table of positions.
  int depth;
  /// How much deeper it is last read. This tells a skip connection from a layer's input.
  int reach;
};

class Depths {
public:
  Depths(Side& side, const NodeSet& nodes, Unit unit) : side_(side), nodes_(nodes) {
    for (const NodeId id : nodes) {
      const Node& node = side.graph.node(id);
      int depth = 0;
      for (const Operand& operand : node.inputs)
        if (operand.use == Use::Data)
          depth = std::max(depth, of(operand.value));
      depth += counts(id, unit) ? 1 : 0;
      for (const ValueId output : node.outputs)
        depths_[output] = depth;
      deepest = std::max(deepest, depth);
    }
  }

  std::vector<Exit> exits() const {
    std::vector<Exit> found;
    for (const ValueId id : side_.results_of(nodes_)) {
      int reach = 0;
      for (const NodeId user : side_.graph.value(id).users)
        if (holds(nodes_, user) && !side_.graph.node(user).outputs.empty())
          reach = std::max(reach, of(side_.graph.node(user).outputs.front()) - of(id));
      if (reach > 0 && !side_.is_large_weight(id))
        found.push_back({id, is_data(id) ? of(id) : -1, reach});
    }
    return found;
  }

  int deepest = 0;

private:
  int of(ValueId id) const { return depths_.contains(id) ? depths_.at(id) : 0; }
  bool is_data(ValueId id) const { return side_.graph.value(id).known == Known::AtRunTime; }

  bool counts(NodeId id, Unit unit) const {
    const Node& node = side_.graph.node(id);
    if (node.outputs.empty() || !is_data(node.outputs.front()))
      return false;
    if (unit == Unit::Weights)
      return applies_weights(side_.graph, *side_.values, id);
    if (unit == Unit::Sums)
      return node.arithmetic == Arithmetic::Sum || node.arithmetic == Arithmetic::LogOfSum;
    return side_.origin(node.outputs.front()) == node.outputs.front();
  }

  Side& side_;
  const NodeSet& nodes_;
  std::unordered_map<ValueId, int> depths_;
};

int layers_in(ModelPair& models, const Stretch& stretch, size_t side) {
  return Depths(models.side(side), stretch.nodes[side], Unit::Weights).deepest;
}

bool has_layers(ModelPair& models, const Stretch& stretch) {
  return std::max(layers_in(models, stretch, kTrial), layers_in(models, stretch, kReference)) > 1;
}

/// The trial's values that may be linked.
std::vector<ValueId> inner_values(const Side& trial, const Stretch& stretch) {
  std::vector<ValueId> ids = trial.results_of(stretch.nodes[kTrial]);
  std::erase_if(ids, [&](ValueId id) {
    return !stretch.values->find(id) || trial.is_large_weight(id) ||
           std::ranges::count(stretch.results, id, &Link::trial) > 0;
  });
  return ids;
}

struct Candidate {
  ValueId value;
  /// What its place counts against it, in the units of `distance`.
  double penalty = 0;
};

/// The link to the candidate that fits best, if that is below `limit`.
std::optional<Link> best_link(const ModelPair& models, const Stretch& stretch, ValueId id,
                              std::vector<Candidate> candidates, double limit) {
  constexpr double kUnrelated = 1.5, kOtherAxes = 0.1;
  const Tensor& own = stretch.values->at(id);
  const Values& theirs = *models.reference.values;
  std::erase_if(candidates,
                [&](Candidate each) { return !could_match(theirs.at(each.value), own); });
  if (candidates.size() > kMostCandidates)
    return std::nullopt;
  std::optional<Link> best;
  for (const auto& [value, penalty] : candidates) {
    const Match match = likeliest_layout(theirs.at(value), own);
    const double cost = std::min(match.distance, kUnrelated) + penalty +
                        (match.layout.is_identity() ? 0 : kOtherAxes);
    if (cost < limit) {
      limit = cost;
      best = {id, value, match.layout};
    }
  }
  return best;
}

/// Links the values that leave equal depths.
template <Unit unit, From from>
Guesses guess_exits(ModelPair& models, const Stretch& stretch) {
  constexpr double kOtherReach = 1, kOtherTurn = 0.02;
  const Depths ours(models.trial, stretch.nodes[kTrial], unit),
      theirs(models.reference, stretch.nodes[kReference], unit);
  const int shift = theirs.deepest - ours.deepest;
  if (from == From::End && shift == 0)
    return {};
  std::map<int, std::vector<Exit>> at_depth;
  for (const Exit& exit : theirs.exits())
    at_depth[exit.depth].push_back(exit);

  Guesses guesses{.may_confuse_layers =
                      (unit != Unit::Weights || shift != 0) && has_layers(models, stretch)};
  const std::vector<ValueId> inner = make_set(inner_values(models.trial, stretch));
  std::map<int, int> turns;
  for (const Exit& exit : ours.exits()) {
    if (!holds(inner, exit.value) || (exit.depth < 0 && unit == Unit::Weights))
      continue;
    const int depth = exit.depth + (from == From::End && exit.depth >= 0 ? shift : 0);
    std::vector<Candidate> candidates;
    for (int turn = -turns[exit.depth]++; const Exit& other : at_depth[depth])
      candidates.push_back({other.value, (other.reach == exit.reach ? 0 : kOtherReach) +
                                             kOtherTurn * std::abs(turn++)});
    if (const auto link = best_link(models, stretch, exit.value, candidates, INFINITY))
      guesses.links.push_back(*link);
  }
  return guesses;
}

Guesses guess_equal(ModelPair& models, const Stretch& stretch) {
  const TensorIndex index = models.reference.index(stretch.nodes[kReference]);
  Guesses guesses;
  for (const ValueId id : inner_values(models.trial, stretch)) {
    const Tensor& own = stretch.values->at(id);
    const std::optional<Match> match = index.find(own, Fingerprint(own), models.tolerance);
    // A view that only the trial has may be the fault, though it holds the right elements.
    if (match && (match->layout.is_identity() || models.trial.origin(id) == id))
      guesses.links.push_back({id, static_cast<ValueId>(match->key), match->layout});
  }
  return guesses;
}

Guesses guess_similar(ModelPair& models, const Stretch& stretch) {
  std::map<int64_t, std::vector<Candidate>> by_size;
  for (const ValueId id : models.reference.results_of(stretch.nodes[kReference]))
    if (!models.reference.is_large_weight(id) && models.reference.origin(id) == id)
      by_size[models.reference.values->at(id).size()].push_back({id});
  Guesses guesses{.may_confuse_layers = has_layers(models, stretch)};
  for (const ValueId id : inner_values(models.trial, stretch))
    if (models.trial.origin(id) == id)
      if (const auto link =
              best_link(models, stretch, id, by_size[stretch.values->at(id).size()], kSimilar))
        guesses.links.push_back(*link);
  return guesses;
}

/// The results of the ops that apply weights, and the parts and views of those.
std::vector<ValueId> projections(const Side& side, const NodeSet& nodes) {
  std::vector<ValueId> found;
  for (const NodeId id : nodes) {
    const Node& node = side.graph.node(id);
    const bool is_part = node.arithmetic == Arithmetic::Copy && !node.inputs.empty() &&
                         std::ranges::count(found, node.inputs.front().value) > 0;
    if (is_part || applies_weights(side.graph, *side.values, id))
      append(found, side.results_of({id}));
  }
  return found;
}

Guesses guess_projections(ModelPair& models, const Stretch& stretch) {
  if (has_layers(models, stretch))
    return {};
  std::vector<Candidate> candidates;
  for (const ValueId id : projections(models.reference, stretch.nodes[kReference]))
    candidates.push_back({id});
  const std::vector<ValueId> inner = make_set(inner_values(models.trial, stretch));
  Guesses guesses;
  for (const ValueId id : projections(models.trial, stretch.nodes[kTrial]))
    if (holds(inner, id))
      if (const auto link = best_link(models, stretch, id, candidates, INFINITY))
        guesses.links.push_back(*link);
  return guesses;
}

/// Links what the result is only a view of.
Guesses guess_origin(ModelPair& models, const Stretch& stretch) {
  const ValueId id = models.trial.origin(stretch.result().trial);
  if (std::ranges::count(inner_values(models.trial, stretch), id) == 0)
    return {};
  const ValueId theirs = models.reference.origin(stretch.result().reference);
  const std::optional<Link> link = best_link(models, stretch, id, {{theirs}}, INFINITY);
  return link ? Guesses{{*link}} : Guesses();
}

constexpr std::array<Guesser, 10> kGuessers = {guess_equal,
                                               guess_exits<Unit::Weights, From::Start>,
                                               guess_exits<Unit::Weights, From::End>,
                                               guess_exits<Unit::Sums, From::Start>,
                                               guess_exits<Unit::Sums, From::End>,
                                               guess_exits<Unit::Ops, From::Start>,
                                               guess_exits<Unit::Ops, From::End>,
                                               guess_projections,
                                               guess_similar,
                                               guess_origin};

} // namespace

Guesses guess_layers(ModelPair& models, const Stretch& stretch) {
  const auto similar_in = [&](const Guesses& guesses) {
    return std::ranges::count_if(guesses.links, [&](const Link& link) {
      return estimate_distance(link.layout->in_order(models.reference.values->at(link.reference)),
                               stretch.values->at(link.trial)) < kSimilar;
    });
  };
  return std::ranges::max({guess_exits<Unit::Weights, From::Start>(models, stretch),
                           guess_exits<Unit::Weights, From::End>(models, stretch)},
                          {}, similar_in);
}

std::span<const Guesser> all_guessers() { return kGuessers; }

} // namespace culpa::alignment
