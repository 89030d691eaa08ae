// The search's ways of finding culprits. Its main loop is in search.cpp.
#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "culpa/graph/neighbourhood.h"
#include "culpa/graph/repeats.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/search.h"
#include "culpa/hunt/steadiness.h"

namespace culpa {
namespace {

/// Look-alikes are tried one compile each, so a few that pass in a row end the trying.
constexpr size_t kMostInnocentRepeats = 2;
/// No precision that is in use is this far off in one op.
constexpr double kLargestRoundingError = 0.05;

bool could_be_rounding(const Outcome& outcome) {
  return outcome.has_wrong_results() && outcome.flaw == Flaw::Value &&
         std::isfinite(outcome.severity) && outcome.relative_error < kLargestRoundingError;
}

/// A few nodes of one op that are slightly off point to that op's kernel.
bool is_widespread(const Graph& graph, const std::vector<Cut>& cuts) {
  std::set<std::string> ops;
  for (const Cut& cut : cuts)
    ops.insert(ops_of(graph, cut));
  return cuts.size() >= (ops.size() > 1 ? 3 : 16);
}

/// Failing pieces that share no node, so that one bug is not narrowed down twice.
std::vector<Failing> take_disjoint(const Graph& graph, std::vector<Failing>& pieces) {
  std::vector<Failing> taken, left;
  NodeSet used;
  for (Failing& failing : pieces) {
    const NodeSet cone = ancestors(graph, failing.outcome.wrong, failing.piece.nodes);
    const bool is_free = !overlap(cone, used);
    if (is_free)
      used = with(used, cone);
    (is_free ? taken : left).push_back(std::move(failing));
  }
  pieces = std::move(left);
  return taken;
}

} // namespace

bool Search::try_repeats(const Outcome& whole) {
  bool found = false;
  for (const auto& [pattern, signature] : std::exchange(patterns_, {})) {
    if (signature != isolator_.signatures().of(whole))
      continue;
    prober_.context->progress.begin("Trying nodes like the last culprit");
    size_t innocent = 0;
    for (NodeSet& nodes : find_repeats(prober_.graph(), *values_, pattern, remaining())) {
      const Piece piece{std::move(nodes), values_};
      // A look-alike may hold another, smaller bug that fails in the same way.
      std::optional<Cut> cut;
      if (isolator_.reproduces(piece, whole))
        cut = isolator_.isolate(piece, whole, [&] { return dynamic_axes(); });
      const bool is_guilty = cut && convict(*cut);
      found |= is_guilty;
      innocent = is_guilty ? 0 : innocent + 1;
      if (innocent == kMostInnocentRepeats)
        break;
    }
  }
  return found;
}

bool Search::try_single_nodes(const Outcome& whole) {
  if (std::exchange(has_tried_nodes_, true) || is_erratic_)
    return false;
  // With a model that is right, this locates nothing.
  const bool is_aside = whole.is_clearly_right && !state_.convicted.empty();
  Scouting scouted = scouting_.valid() ? scouting_.get() : Scouting();
  scouted_windows_ = std::move(scouted.windows);
  const Survey singles = scouted.singles ? std::move(*scouted.singles)
                                         : probe_single_nodes(is_aside ? prober_.fresh() : prober_,
                                                              values_, remaining());
  if (!whole.is_clearly_right && try_lower_precision(singles)) {
    has_tried_nodes_ = false;
    return true;
  }
  const bool is_first = !state_.survey;
  if (is_first)
    state_.survey = singles;

  bool found = false;
  size_t acquittals = 0;
  for (size_t k = 0; k < singles.cuts.size(); ++k) {
    const Cut& cut = singles.cuts[k];
    const Outcome& outcome = singles.outcomes[k];
    const bool can_explain = outcome.fault ? whole.fails() && whole.fault : !whole.is_clearly_right;
    const bool is_accused = outcome.fails() && can_explain && !is_erratic_;
    const bool is_guilty = is_accused && convict(cut);
    acquittals += is_accused && !is_guilty;
    is_erratic_ |= acquittals == kMostInnocentRepeats && whole.fails();
    if (is_guilty)
      found = true;
    else if (outcome.grade == Grade::Suspect && is_first)
      suspect(cut, outcome, "Its error is above that of healthy kernels, but within the limits.");
    else if (outcome.fails() && is_first && !holds(state_.convicted, singles.nodes[k]))
      suspect(cut, outcome,
              can_explain ? "It failed beside other nodes, but was not seen to fail alone."
                          : "It fails alone, though the whole model does not fail so.");
  }
  return found && prober_.context->search;
}

bool Search::try_lower_precision(const Survey& singles) {
  std::vector<Cut> doubtful;
  for (size_t k = 0; k < singles.cuts.size(); ++k)
    if (could_be_rounding(singles.outcomes[k]))
      doubtful.push_back(singles.cuts[k]);
  if (!is_widespread(prober_.graph(), doubtful))
    return false;

  // The finest format that explains nearly as much as the coarsest does.
  std::vector<Cut> explained;
  DType precision = prober_.policy.precision;
  for (const DType candidate : {DType::BFloat16, DType::Float16, DType::Float32}) {
    Prober lenient = prober_;
    lenient.policy = {candidate};
    const bool is_lower = mantissa_bits(candidate) < mantissa_bits(prober_.policy.precision) ||
                          prober_.policy.tolerances.of(candidate);
    const std::vector<Outcome> outcomes =
        is_lower ? lenient.probe_all(doubtful) : std::vector<Outcome>();
    std::vector<Cut> passing;
    for (size_t k = 0; k < outcomes.size(); ++k)
      if (outcomes[k].grade < (explained.empty() ? Grade::Fail : Grade::Suspect))
        passing.push_back(doubtful[k]);
    if (passing.size() * 10 < explained.size() * 9 || !is_widespread(prober_.graph(), passing))
      break;
    explained = std::move(passing);
    precision = candidate;
  }
  std::optional<Case> example;
  for (size_t k = 0; k < std::min<size_t>(explained.size(), 3) && !example; ++k)
    example = confirm(prober_, explained[k], 1);
  if (!example)
    return false;

  Finding& finding = example->finding;
  finding.kind = Kind::Precision;
  finding.notes.push_back(fmt::format(
      "These nodes are as far off as {} would make them; the rest of the hunt allows for that. The "
      "mismatch and the reproducer are those of '{}'.",
      name_of(precision), finding.nodes.front().name));
  finding.nodes.clear();
  for (const Cut& cut : explained)
    finding.nodes.push_back(record(prober_.graph(), *values_, cut.nodes.back()));
  example->family = name_of(Kind::Precision);
  on_case_(std::move(*example));
  prober_.policy = {precision};
  return true;
}

bool Search::try_windows() {
  if (std::exchange(has_tried_windows_, true) || is_erratic_)
    return false;
  const Graph& graph = prober_.graph();
  std::vector<NodeSet> pending = windows(graph, deterministic(graph, remaining()));
  bool found = false;
  while (!pending.empty()) {
    for (NodeSet& nodes : pending)
      nodes = without(nodes, state_.convicted);
    // After the first round, this mostly shows that the culprits were all there was.
    std::vector<Failing> failing =
        scouted_windows_ ? *std::exchange(scouted_windows_, std::nullopt)
                         : probe_windows(found ? prober_.fresh() : prober_, values_, pending);
    if (failing.empty())
      break;
    prober_.context->locating_compiles += found;

    pending.clear();
    for (const Failing& window : failing)
      pending.push_back(window.piece.nodes);
    state_.lead = finding_of(graph, prober_.cut(failing.front().piece), failing.front().outcome);
    prober_.context->progress.begin("Narrowing down", 2);
    bool is_convicted = false;
    for (const Failing& least : narrow(prober_, take_disjoint(graph, failing))) {
      is_gradual_ |= least.is_gradual;
      if (!least.is_gradual && least.piece.nodes.size() <= kLargestCulprit)
        is_convicted |= convict(prober_.cut(least.piece));
    }
    if (!is_convicted)
      break;
    found = true;
  }
  return found;
}

bool Search::try_bisection(const Outcome& whole) {
  if (whole.fault && explained_signatures_.empty())
    rule_out_broken_target(whole);
  if (!whole.fault && is_gradual_)
    return false;
  isolator_.on_progress = [&](const Cut& cut, const Outcome& outcome) {
    state_.lead = finding_of(prober_.graph(), cut, outcome);
  };
  std::optional<Cut> cut =
      isolator_.isolate(whole_.with_nodes(whole_.nodes), whole, [&] { return dynamic_axes(); });
  if (cut && cut->nodes.size() > 1 && !whole.fault) {
    const Outcome outcome = prober_.probe(*cut);
    if (outcome.has_wrong_results() && narrow(prober_, {{*cut, outcome}}).front().is_gradual)
      return false;
  }
  if (!cut || !convict(*cut))
    return false;
  patterns_.emplace_back(cut->nodes, isolator_.signatures().of(whole));
  return true;
}

bool Search::try_harder() {
  if (prober_.attempts > 1 || state_.unexplained->is_hang())
    return false;
  prober_.context->progress.begin("Checking that it fails every time");
  const Steadiness steadiness = retry_failure(prober_, whole_, kConfirmations);
  if (steadiness.failure)
    steadiness.equip(prober_);
  return prober_.attempts > 1;
}

} // namespace culpa
