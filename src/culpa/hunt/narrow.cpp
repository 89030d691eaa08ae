#include "culpa/hunt/narrow.h"

#include <algorithm>
#include <list>
#include <set>
#include <utility>

#include "culpa/graph/neighbourhood.h"
#include "culpa/support/append.h"

namespace culpa {
namespace {

/// A failure this close to its limit can come of healthy errors adding up.
constexpr double kMarginalSeverity = 2;
constexpr size_t kFewestChunks = 4;

std::vector<NodeSet> chunks_of(const NodeSet& nodes, size_t count) {
  std::vector<NodeSet> chunks;
  chunks.reserve(count);
  for (size_t k = 0; k < count; ++k)
    chunks.emplace_back(nodes.begin() + nodes.size() * k / count,
                        nodes.begin() + nodes.size() * (k + 1) / count);
  return chunks;
}

/// Each first node of a small piece, paired with each last one. An optimiser may treat a pattern in
/// one way if both its neighbours are there or neither is, and in another if only one is.
std::vector<NodeSet> pairs_of_ends(const Graph& graph, const NodeSet& nodes) {
  constexpr size_t kMostNodes = 12, kMostPairs = 4;
  if (nodes.size() < 3 || nodes.size() > kMostNodes)
    return {};
  NodeSet lasts = nodes;
  for (const NodeId id : nodes)
    lasts = without(lasts, graph.producers(id));
  std::vector<NodeSet> pairs;
  for (const NodeId first : nodes)
    for (const NodeId last : lasts)
      if (first < last && pairs.size() < kMostPairs && !overlap(graph.producers(first), nodes))
        pairs.push_back({first, last});
  return pairs;
}

/// The narrowing of one piece. It is delta debugging in which all candidates of a round, for all
/// pieces, share one compile; so it proposes a round and learns from it, where a `reduce::Driver`
/// would test one candidate at a time.
///
/// A round drops each chunk of the guess in turn. The next guess is what is left without all the
/// chunks that could go, which is right unless the piece holds two bugs. So the guess is tested in
/// the same compile as its own chunks, and if it passes, the chunks are dropped one after another.
///
/// Only the guess is judged in full. Its candidates are screened, which spares measuring their
/// noise. If screening ever leads nowhere, the rest of the narrowing is done without it.
class Narrowing {
public:
  Narrowing(const Prober& prober, Failing start, size_t bytes_per_round)
      : prober_(prober), best_(std::move(start)), bytes_per_round_(bytes_per_round) {
    guess_ = ancestors(prober.graph(), best_.outcome.wrong, best_.piece.nodes);
    if (guess_.empty())
      guess_ = best_.piece.nodes;
  }

  /// What the last round proposed: first the screened candidates, then those to be judged in full.
  std::span<const Cut> judged_in_full() const { return std::span(proposed_).subspan(screened_); }
  bool is_done() const { return is_done_; }

  const Failing& best() const { return best_; }

  std::vector<Cut> propose() {
    std::vector<NodeSet> sets;
    if (drops_in_turn_) {
      NodeSet rest = best_.piece.nodes;
      for (const NodeSet& chunk : spare_)
        sets.push_back(rest = without(rest, chunk));
    } else {
      chunks_ = chunks_of(guess_, guess_.size() > 1 ? chunk_count() : 0);
      if (chunks_.size() == guess_.size())
        append(chunks_, pairs_of_ends(prober_.graph(), guess_));
      for (const NodeSet& chunk : chunks_)
        sets.push_back(without(guess_, chunk));
      if (guess_ != best_.piece.nodes)
        sets.push_back(guess_);
    }
    proposed_.clear();
    for (NodeSet& nodes : sets)
      proposed_.push_back(prober_.cut(best_.piece.with_nodes(std::move(nodes))));
    screened_ = screens_ && !drops_in_turn_ ? chunks_.size() : 0;
    return proposed_;
  }

  void learn(std::span<const Outcome> outcomes) {
    if (std::exchange(drops_in_turn_, false)) {
      bool has_gained = false;
      for (size_t k = 0; k < outcomes.size(); ++k)
        has_gained |= adopt(k, outcomes);
      screens_ &= has_gained;
      guess_ = best_.piece.nodes;
    } else if (outcomes.size() == chunks_.size() || adopt(chunks_.size(), outcomes)) {
      guess_anew(outcomes.first(chunks_.size()));
    } else {
      drops_in_turn_ = !spare_.empty();
      guess_ = best_.piece.nodes;
    }
  }

private:
  size_t chunk_count() const {
    const size_t bytes = footprint(prober_.graph(), prober_.cut(best_.piece.with_nodes(guess_)));
    const size_t affordable = bytes_per_round_ / std::max<size_t>(bytes, 1);
    return std::min(guess_.size(), std::max(affordable, fewest_chunks_));
  }

  /// Makes candidate `k` the best, if it surely fails and is smaller.
  bool adopt(size_t k, std::span<const Outcome> outcomes) {
    if (!outcomes[k].has_wrong_results() || k < screened_ ||
        proposed_[k].nodes.size() >= best_.piece.nodes.size())
      return false;
    best_ = {proposed_[k], outcomes[k]};
    return true;
  }

  void guess_anew(std::span<const Outcome> outcomes) {
    const size_t size = best_.piece.nodes.size();
    spare_.clear();
    for (size_t k = 0; k < outcomes.size(); ++k)
      if (outcomes[k].has_wrong_results() && proposed_[k].nodes.size() < size) {
        spare_.push_back(chunks_[k]);
        adopt(k, outcomes);
        guess_ = without(guess_, chunks_[k]);
      }
    if (!spare_.empty()) {
      drops_in_turn_ = guess_.empty();
    } else if (guess_.size() > 1 && chunks_.size() < guess_.size()) {
      fewest_chunks_ = 2 * chunks_.size();
    } else {
      is_done_ = true;
      best_.is_gradual = best_.outcome.severity < kMarginalSeverity &&
                         std::ranges::count(outcomes, Grade::Suspect, &Outcome::grade) > 0;
    }
  }

  const Prober& prober_;
  Failing best_;
  size_t bytes_per_round_;
  NodeSet guess_;
  std::vector<NodeSet> chunks_;
  std::vector<NodeSet> spare_;
  std::vector<Cut> proposed_;
  size_t fewest_chunks_ = kFewestChunks;
  size_t screened_ = 0;
  bool screens_ = true;
  bool drops_in_turn_ = false;
  bool is_done_ = false;
};

} // namespace

std::vector<Failing> narrow(const Prober& prober, std::vector<Failing> pieces) {
  std::list<Narrowing> narrowings;
  for (Failing& piece : pieces)
    narrowings.emplace_back(prober, std::move(piece),
                            prober.context->batch_bytes() / pieces.size());

  while (!std::ranges::all_of(narrowings, &Narrowing::is_done)) {
    std::vector<Cut> candidates;
    std::set<NodeSet> in_full;
    std::vector<std::pair<Narrowing*, size_t>> shares;
    for (Narrowing& narrowing : narrowings) {
      if (narrowing.is_done())
        continue;
      const std::vector<Cut> proposed = narrowing.propose();
      candidates.insert(candidates.end(), proposed.begin(), proposed.end());
      for (const Cut& cut : narrowing.judged_in_full())
        in_full.insert(cut.nodes);
      shares.emplace_back(&narrowing, proposed.size());
    }
    Prober screening = prober;
    screening.is_screened = [&](const Cut& cut) { return !in_full.contains(cut.nodes); };
    const std::vector<Outcome> outcomes = screening.probe_all(candidates);
    std::span rest(outcomes);
    for (const auto& [narrowing, count] : shares) {
      narrowing->learn(rest.first(count));
      rest = rest.subspan(count);
    }
  }
  std::ranges::transform(narrowings, pieces.begin(), &Narrowing::best);
  return pieces;
}

} // namespace culpa
