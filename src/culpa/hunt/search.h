#pragma once

#include <functional>
#include <future>
#include <set>
#include <vector>

#include "culpa/hunt/case.h"
#include "culpa/hunt/isolate.h"
#include "culpa/hunt/scout.h"

namespace culpa {

/// Finds the culprits in one model. It runs the whole model, looks for a piece that explains what
/// went wrong, replaces that by the reference's values, and goes on until the rest is right.
class Search {
public:
  /// All that is known so far, so that a search which is stopped still has something to say.
  struct State {
    /// The first run of the whole model that failed, else the first run; and the inputs of that.
    std::optional<Outcome> first;
    Cut first_cut;
    /// A failure of the whole model that no culprit explains.
    std::optional<Outcome> unexplained;
    /// The smallest piece that is known to show it.
    std::optional<Finding> lead;
    /// The nodes of all culprits. For one inside a body, the node that holds it.
    NodeSet convicted;
    std::vector<Finding> suspects;
    std::optional<Survey> survey;
    /// The outputs of the whole model, without its culprits, that could not be judged.
    std::vector<Unchecked> unchecked_outputs;
    /// A culprit's failure comes and goes with its surroundings. More such would be arbitrary sets
    /// of nodes, each at the cost of hundreds of probes, so wrong results are searched no further.
    bool has_erratic_culprit = false;
    /// The last run of the whole model gave nothing that could be judged.
    bool is_rest_unknown = false;
  };

  /// `on_case` is given each culprit as soon as it is confirmed.
  Search(Prober prober, std::function<void(Case)> on_case);

  /// Searches with one sample's values. What earlier samples convicted stays cut out.
  void examine(SharedValues values);
  const State& state() const { return state_; }
  const Prober& prober() const { return prober_; }

private:
  void examine_scope();
  Outcome run_whole();
  Outcome run_thoroughly(const Cut& cut);
  Outcome probe_and_scout(Prober prober, const Cut& cut);
  void open_cache(const Outcome& whole);
  NodeSet remaining() const;
  std::shared_ptr<const DynamicAxes> dynamic_axes();

  // Each of these is true if it found a culprit, or a reason to run the whole model again.
  bool explain(const Outcome& whole);
  bool try_repeats(const Outcome& whole);
  bool try_single_nodes(const Outcome& whole);
  bool try_lower_precision(const Survey& singles);
  bool try_windows();
  bool try_bisection(const Outcome& whole);
  bool try_harder();

  bool convict(const Cut& cut);
  bool search_inside(const Case& outer);
  void suspect(const Cut& cut, const Outcome& outcome, std::string why);
  void follow_other_faults();
  /// Throws an `Error` if the target fails in this way on a model that is surely healthy.
  void rule_out_broken_target(const Outcome& failure);

  Prober prober_;
  std::function<void(Case)> on_case_;
  Isolator isolator_;
  State state_;
  /// Each culprit found by bisection, with the signature that it explains.
  std::vector<std::pair<NodeSet, std::string>> patterns_;
  std::set<std::string> confirmed_ops_;
  std::set<std::string> explained_signatures_;
  size_t samples_ = 0;
  /// Pieces have failed beside others and then passed alone, so batches are not to be trusted.
  bool is_erratic_ = false;

  // Of the sample in hand.
  SharedValues values_;
  std::shared_ptr<const DynamicAxes> dynamic_axes_;
  /// The nodes that count as the whole model: all of them, unless the user has capped pieces.
  NodeSet scope_;
  Cut whole_;
  /// The rounds that were run while the whole model's noise was measured. It is never still running
  /// outside `probe_and_scout`.
  std::future<Scouting> scouting_;
  std::optional<std::vector<Failing>> scouted_windows_;
  bool has_tried_nodes_ = false;
  bool has_tried_windows_ = false;
  bool is_gradual_ = false;
};

} // namespace culpa
