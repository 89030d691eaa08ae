#pragma once

#include <map>
#include <vector>

#include "culpa/hunt/blame.h"

namespace culpa {

/// The confirmed culprits of one model. Repeats of one bug form a group, and what takes compiles is
/// done only once for each group.
class CulpritSet {
public:
  enum class Shrinking : uint8_t { Off, On };

  explicit CulpritSet(HuntContext& context) : context_(context) {}

  /// Asks who is to blame. If it is the reference, the case that is given back is against that.
  Case with_blame(Case culprit);
  void add(Case culprit);

  void name_passes();
  /// Writes a folder for every culprit. If the hunt has been stopped, they are written all the
  /// same, but not shrunk any further.
  void write_reproducers(Shrinking shrinking);

  const std::vector<Case>& cases() const { return cases_; }

private:
  void write_reproducer_of(size_t index, bool shrinks);

  HuntContext& context_;
  std::vector<Case> cases_;
  // Each by the group's key.
  std::map<std::string, BlameDecision> decisions_;
  std::map<std::string, size_t> numbers_;
};

} // namespace culpa
