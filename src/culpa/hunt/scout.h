// The two rounds that a search for wrong results starts with.
#pragma once

#include "culpa/hunt/narrow.h"
#include "culpa/hunt/survey.h"

namespace culpa {

/// Runs each node alone.
Survey probe_single_nodes(const Prober& prober, const SharedValues& values, NodeSet nodes);

/// Runs each set of neighbours together, and gives those with wrong results.
std::vector<Failing> probe_windows(const Prober& prober, const SharedValues& values,
                                   const std::vector<NodeSet>& windows);

/// What those rounds showed, when they were run ahead of the search.
struct Scouting {
  std::optional<Survey> singles;
  /// Unset if a single node fails, since the search then takes another way.
  std::optional<std::vector<Failing>> windows;
};

Scouting scout(const Prober& prober, const SharedValues& values, const NodeSet& nodes);

} // namespace culpa
