// From a hunt's own types to the plain data of a report.
#pragma once

#include "culpa/hunt/outcome.h"

namespace culpa {

NodeRecord record(const Graph& graph, const Values& values, NodeId node);

/// That of the outcome's worst output, if that was compared and does not pass.
std::optional<Mismatch> mismatch_of(const Graph& graph, const Cut& cut, const Outcome& outcome);

/// What the outcome itself tells: the kind, the nodes, and the message or the mismatch.
Finding finding_of(const Graph& graph, const Cut& cut, const Outcome& outcome);

Row::Measure measure(Grade grade, Score score, double relative_error);

} // namespace culpa
