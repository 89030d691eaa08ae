#pragma once

#include <future>
#include <map>
#include <vector>

#include "culpa/hunt/blame.h"
#include "culpa/hunt/workaround.h"

namespace culpa {

/// A model that is right once the `guilty` nodes are cut out. Putting one group of them back shows
/// what that group does to the whole.
struct HealedModel {
  Prober prober;
  NodeSet guilty;
};

/// The confirmed culprits of one model. Repeats of one bug form a group, and what takes compiles is
/// done only once for each group.
class CulpritSet {
public:
  enum class Shrinking : uint8_t { Off, On };

  explicit CulpritSet(HuntContext& context) : context_(context) {}

  /// Asks who is to blame. If it is the reference, the case that is given back is against that.
  Case with_blame(Case culprit);
  void add(Case culprit);

  /// Takes out each group of wrong results with which the model is right, and gives their findings.
  std::vector<Finding> drop_harmless(HealedModel& model);
  /// If the model is healed, a pass is named only if switching it off cures the model too.
  void name_passes(const std::optional<HealedModel>& model, Trials& trials);
  /// Has a spare job seek the passes of the first culprit while the search goes on.
  void seek_passes_early() { seeks_passes_early_ = true; }
  /// Leaves the blame for wrong results unclear, since evidence against the target is missing.
  void doubt(const std::string& reason);
  /// Writes a folder for every culprit. If the hunt has been stopped, they are written all the
  /// same, but not shrunk any further.
  void write_reproducers(Shrinking shrinking);

  const std::vector<Case>& cases() const { return cases_; }

private:
  void number(Case& culprit);
  /// The nodes of the user's model that stand for the group.
  NodeSet nodes_of(const std::string& group) const;
  /// The model with only the group of `culprit` left in, as a case that is yet to be run.
  Case whole_model_with(const Case& culprit, const HealedModel& model) const;

  HuntContext& context_;
  std::vector<Case> cases_;
  // Each by the group's key.
  std::map<std::string, BlameDecision> decisions_;
  std::map<std::string, size_t> numbers_;
  std::map<std::string, std::future<Strings>> early_passes_;
  bool seeks_passes_early_ = false;
};

} // namespace culpa
