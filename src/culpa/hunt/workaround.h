#pragma once

#include <map>
#include <mutex>
#include <span>
#include <tuple>

#include "culpa/hunt/case.h"

namespace culpa {

/// Runs of a whole model under other options. Naming a pass and trying a workaround often need the
/// same one, which is made once. Thread-safe.
class Trials {
public:
  /// The program is called twice.
  Outcome run(Prober prober, const Cut& whole);

private:
  using Key = std::tuple<std::string, SharedValues, SharedValues, NodeSet, std::vector<ValueId>,
                         bool, size_t, size_t>;

  std::mutex mutex_;
  std::map<Key, Outcome> outcomes_;
};

/// Up to three optimisations, without any one of which the culprit passes.
Strings guilty_passes(const Case& culprit);

/// Those of `passes` without which `whole` no longer fails. If none will do, others are sought on
/// `whole` itself, whose outcome need not be known.
Strings passes_that_cure(Case whole, Strings passes, Trials& trials);

/// Tries ways round the culprits on the whole model, mildest first: switching their passes off,
/// exposing a value so that their nodes are not fused, and optimising less. A patched model is
/// written into `folder`, and is not tried without one.
std::optional<Workaround> find_workaround(const Prober& prober,
                                          std::span<const SharedValues> samples,
                                          std::span<const Case> culprits, const fs::path& folder,
                                          Trials& trials);

} // namespace culpa
