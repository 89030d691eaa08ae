#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>

#include "culpa/hunt/strategies/strategy.h"
#include "culpa/hunt/whole_model.h"

namespace culpa {

/// All that a search knows so far, so that one which is stopped still has something to say.
struct SearchResult {
  /// The first run of the whole model that failed, else the first run.
  std::optional<WholeRun> first;
  /// How the whole model fails without the culprits that were known when it ran.
  std::optional<Outcome> unexplained;
  /// The smallest subgraph that is known to show that failure.
  std::optional<Finding> best_so_far;
  /// The nodes of all culprits. For a culprit inside a body, the node that holds it.
  NodeSet guilty;
  /// The candidates that did not fail again when they were run alone.
  std::set<NodeSet> unconfirmed;
  SideFailures side_failures;
  std::optional<PerNodeResults> per_node;
  /// The outputs of the whole model, without its culprits, that could not be judged.
  std::vector<Unchecked> unchecked_outputs;

  /// What the last run of the whole model says about the nodes that are not guilty.
  enum class Rest : uint8_t {
    Judged,
    /// It gave nothing that could be judged.
    Unjudged,
    /// Culprits were found after it.
    NotRun,

  };
  Rest rest = Rest::Judged;
  /// Which nodes go wrong changes from one compile to the next. After one such culprit, more would
  /// be arbitrary sets of nodes at hundreds of compiles each, so wrong results are not searched.
  bool has_varying_culprit = false;
  /// Set if the model failed only in a program that had been called on these values before.
  SharedValues earlier;
};

/// Finds the culprits in one model. It runs the whole model, has the strategies look for what went
/// wrong, and confirms what they find. Culprits stay cut out: the reference's values replace them.
class Search {
public:
  /// `on_culprit` is given each as soon as it is confirmed, with the compiles that located it.
  using OnCulprit = std::function<void(Case, size_t compiles)>;
  /// A way to examine one sample's values.
  using Method = void (Search::*)(const SharedValues&);

  /// When a sample is searched.
  enum class Scrutiny : uint8_t {
    /// Only if the whole model fails. What it leaves unchecked is not listed.
    Light,
    /// Unless the model's outputs are clearly right.
    Usual,
    /// Even then, for errors that later nodes dilute.
    Close,
  };

  /// `attempts` is in how many fresh processes the whole model must pass on the first sample.
  Search(Prober prober, size_t attempts, OnCulprit on_culprit)
      : prober_(std::move(prober)), attempts_(attempts), on_culprit_(std::move(on_culprit)) {}

  /// Finds culprits, until the rest of the model is right or no strategy finds more.
  void locate(const SharedValues& values);
  /// Runs the whole model once, and looks no further than at single nodes.
  void check(const SharedValues& values);
  /// For the samples from here on.
  void set_scrutiny(Scrutiny scrutiny) { scrutiny_ = scrutiny; }
  /// `notify` is called once, if the whole model is clearly right on its first run.
  void if_right_at_once(std::function<void()> notify) { if_right_at_once_ = std::move(notify); }
  /// Frees the program that the samples have shared.
  void end_samples() { sequence_.reset(); }
  /// Runs each node alone, unless a strategy has done so already.
  void run_each_node(const SharedValues& values);

  const SearchResult& result() const { return result_; }
  const Prober& prober() const { return prober_; }

private:
  /// One sample, and the part of the graph that counts as the whole model.
  struct Scope {
    SharedValues values;
    NodeSet nodes;
    /// An earlier scope's failure, which a pass in this one does not explain.
    std::optional<Outcome> unexplained_before;
    /// Something that may account for the last failure has been found since.
    bool has_explanation = false;
    std::shared_ptr<const DynamicAxes> dynamic_axes;
    std::optional<PerNodeResults> per_node;
    /// The candidates that have had their confirmation.
    std::set<NodeSet> tried;

    /// For when probes are judged or repeated in a new way, so that earlier ones prove nothing.
    void forget_probes() {
      per_node.reset();
      tried.clear();
    }
  };
  /// What a round of strategies has changed. After either, the whole model is worth running again.
  enum class Change : uint8_t { None, Culprits, Policy };
  using Strategies = std::span<const Strategy>;

  void locate_in(Scope scope);
  WholeRun run_whole(Scope& scope);
  Strategies strategies_for(const Outcome& outcome) const;
  Change run_strategies(Strategies strategies, const WholeRun& whole, Scope& scope);
  /// Gives how many of the candidates proved guilty.
  size_t confirm_all(const std::vector<Found::Candidate>& candidates, const Outcome& whole,
                     Scope& scope);
  std::optional<Case> confirm_one(const Cut& cut, const Outcome& whole);
  void place(Case& culprit, const Outcome& whole, Scope& scope) const;
  bool proves_flaky(const WholeRun& whole, Scope& scope);
  void finish(const Outcome& whole);
  void end_sample(const SharedValues& values);
  FindAxes dynamic_axes_of(Scope& scope) const;

  Prober prober_;
  size_t attempts_;
  OnCulprit on_culprit_;
  std::function<void()> if_right_at_once_;
  SearchResult result_;
  /// Set once a sample has been examined, for as long as the model has not failed.
  std::optional<SampleSequence> sequence_;
  Scrutiny scrutiny_ = Scrutiny::Usual;
  std::optional<Case> last_culprit_;
  std::set<std::string> confirmed_ops_;
  /// Nodes have failed beside others and then passed alone, so only bisection is to be trusted.
  bool batches_mislead_ = false;
};

} // namespace culpa
