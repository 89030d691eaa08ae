#include "culpa/alignment/locate.h"

#include <algorithm>
#include <list>

#include "culpa/alignment/difference.h"
#include "culpa/alignment/split.h"
#include "culpa/support/append.h"

namespace culpa::alignment {
namespace {

/// A failing stretch that may yet be made smaller.
struct Suspect {
  /// Unset once every guesser has had its turn.
  std::optional<Guesses> next_guesses(ModelPair& models) {
    while (turn < all_guessers().size()) {
      Guesses guesses = all_guessers()[turn++](models, stretch);
      std::set<std::pair<ValueId, ValueId>> pairs;
      for (const Link& link : guesses.links)
        pairs.emplace(link.trial, link.reference);
      if (!pairs.empty() && tried.insert(std::move(pairs)).second)
        return guesses;
    }
    return std::nullopt;
  }

  Stretch stretch;
  size_t turn = 0;
  std::set<std::set<std::pair<ValueId, ValueId>>> tried;
};

/// Runs the splits until none has a wrong guess left, or no guess at all if it `may_give_up`.
void settle(ModelPair& models, std::list<Split>& splits, bool may_give_up) {
  std::vector<Split*> open;
  for (Split& split : splits)
    open.push_back(&split);
  while (!open.empty()) {
    std::vector<Stretch*> parts;
    for (Split* split : open)
      append(parts, split->plan());
    run(models, parts, /*is_screened=*/true);
    std::erase_if(open, [&](Split* split) {
      return !split->drop_wrong_guesses() || (may_give_up && !split->has_guesses());
    });
  }
}

std::vector<Suspect> failing_parts(const Split& split) {
  std::vector<Suspect> failing;
  for (const auto& [id, part] : split.parts())
    if (part.is_suspect)
      failing.push_back({part});
  return failing;
}

size_t size_of(const Stretch& stretch) {
  return stretch.nodes[kTrial].size() + stretch.nodes[kReference].size();
}

/// The search measured no noise for gross errors, and never that of the model under trial.
std::vector<Stretch> confirmed(ModelPair& models, std::vector<Stretch> found) {
  judge(models, addresses_of(found), /*is_screened=*/false);
  std::erase_if(found, [](const Stretch& each) { return !each.is_suspect; });
  const std::vector<bool> is_noise = is_own_noise(models, found);
  // If nothing else is wrong, then it is the fault that these nodes round so badly.
  if (!models.doubtful_error && std::ranges::count(is_noise, false) == 0)
    return found;
  std::vector<Stretch> faults;
  for (size_t k = 0; k < found.size(); ++k)
    // A doubtful error is too small to accuse on, unless a differing constant accounts for it.
    if (found[k].outcome.fails() ? !is_noise[k]
                                 : compare_definitions(models, found[k]).is_in_a_setting)
      faults.push_back(std::move(found[k]));
  return faults;
}

} // namespace

std::vector<Stretch> locate_faults(ModelPair& models, const std::vector<Link>& outputs,
                                   const std::function<void(const Stretch&)>& judged) {
  const auto report = [&](const Split& split) {
    for (const auto& [id, part] : split.parts())
      judged(part);
  };
  const Stretch whole{{models.trial.graph.all_nodes(), models.reference.graph.all_nodes()},
                      outputs,
                      models.trial.values};
  std::list<Split> splits;
  splits.emplace_back(models, whole, guess_layers(models, whole));
  settle(models, splits, /*may_give_up=*/false);
  report(splits.front());

  // By the last node, which also drops a stretch that was reached from two others.
  std::map<std::pair<NodeId, ValueId>, Stretch> smallest;
  for (std::vector<Suspect> suspects = failing_parts(splits.front()); !suspects.empty();) {
    splits.clear();
    std::vector<Suspect*> divided;
    for (Suspect& suspect : suspects) {
      const Stretch& stretch = suspect.stretch;
      if (const std::optional<Guesses> guesses = suspect.next_guesses(models)) {
        splits.emplace_back(models, stretch, *guesses);
        divided.push_back(&suspect);
      } else {
        smallest.try_emplace({stretch.nodes[kTrial].back(), stretch.result().trial}, stretch);
      }
    }
    settle(models, splits, /*may_give_up=*/true);

    std::vector<Suspect> next;
    for (size_t k = 0; const Split& split : splits) {
      const Suspect& suspect = *divided[k++];
      const std::vector<Suspect> parts = failing_parts(split);
      const auto is_smaller = [&](const Suspect& part) {
        return size_of(part.stretch) < size_of(suspect.stretch);
      };
      if (split.has_guesses() && !parts.empty() && std::ranges::all_of(parts, is_smaller)) {
        report(split);
        append(next, parts);
      } else {
        next.push_back(suspect);
      }
    }
    suspects = std::move(next);
  }

  std::vector<Stretch> found;
  found.reserve(smallest.size());
  for (auto& [place, stretch] : smallest)
    found.push_back(std::move(stretch));
  return confirmed(models, std::move(found));
}

} // namespace culpa::alignment
