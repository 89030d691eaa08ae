// From a hunt's own types to the plain data of a report.
#pragma once

#include <optional>
#include <string>

#include "culpa/hunt/outcome.h"

namespace culpa {

NodeRecord record(const Graph& graph, const Values& values, NodeId node);

/// That of the outcome's worst output, if that was compared and does not pass.
std::optional<Mismatch> mismatch_of(const Graph& graph, const Cut& cut, const Outcome& outcome);

/// What the outcome itself tells: the kind, the nodes, and the message or the mismatch.
Finding finding_of(const Graph& graph, const Cut& cut, const Outcome& outcome);

Row::Measure measure(Grade grade, Score score, double relative_error);

/// If one of the model's outputs holds NaN or infinity on the reference, a sentence on where that
/// comes from.
std::optional<std::string> trace_non_finite(const Graph& graph, const Values& values);

/// A sentence on the first node whose result holds NaN or infinity only on the target, given the
/// outcome of a run with every value exposed.
std::optional<std::string> first_new_non_finite(const Graph& graph, const Outcome& exposed);

} // namespace culpa
