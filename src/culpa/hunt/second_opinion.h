// A library that is compared only with itself is no evidence, and two libraries can be wrong alike.
#pragma once

#include <future>

#include "culpa/hunt/blame.h"
#include "culpa/hunt/culprit_set.h"
#include "culpa/hunt/search.h"

namespace culpa {

/// Has oracles check a model on which the target agrees with the reference.
class SecondOpinion {
public:
  /// Searches one sample's values with the given prober, and hands on each culprit.
  using SearchWith =
      std::function<SearchResult(const Prober&, const SharedValues&, const Search::OnCulprit&)>;

  /// Suspects, unchecked nodes and notes go to `report`, and what is convicted to `on_culprit`.
  SecondOpinion(Prober prober, CulpritSet& culprits, Report& report, SearchWith search,
                std::function<void(Case)> on_culprit);

  bool is_wanted() const;
  /// If there is a spare job, it has the first oracle run the whole model meanwhile. `ask` must
  /// next be called with the same values.
  void begin(const SharedValues& values);
  /// Asks about one sample, given the reference's values. Gives the nodes that no oracle can run.
  NodeSet ask(const SharedValues& values);
  void list_as_unchecked(const NodeSet& nodes);

  /// False if a node had no independent check that it needed, or if a dispute was not settled.
  bool suffices() const { return suffices_; }
  const NodeSet& guilty() const { return guilty_; }

private:
  Oracles oracles() const;
  /// Unset unless `nodes` are several, and all that can be compared.
  std::optional<Cut> as_whole(const SharedValues& values, const NodeSet& nodes) const;
  /// Gives those of `nodes` that the oracle cannot run.
  NodeSet ask(const Prober& oracle, const SharedValues& values, const NodeSet& nodes);
  void search_against(const Prober& oracle, const Cut& whole);
  bool is_upheld_by_another(const Prober& oracle, const Cut& whole) const;
  Prober against(const Prober& oracle) const;
  void weigh(Case dissent, const Prober& oracle);
  void note(std::string sentence);
  void leave_unchecked(Unchecked part);

  Prober prober_;
  CulpritSet& culprits_;
  Report& report_;
  SearchWith search_;
  std::function<void(Case)> on_culprit_;
  /// The target and the reference are one library, and so share their kernels.
  bool is_one_library_;
  bool suffices_ = true;
  NodeSet guilty_;
  std::future<Outcome> begun_;
};

} // namespace culpa
