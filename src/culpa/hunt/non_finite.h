#pragma once

#include <optional>
#include <string>

#include "culpa/hunt/outcome.h"

namespace culpa {

/// If one of the model's outputs holds NaN or infinity on the reference, a sentence on where that
/// comes from.
std::optional<std::string> trace_non_finite(const Graph& graph, const Values& values);

/// A sentence on the first node whose result holds NaN or infinity only on the target, given the
/// outcome of a run with every value exposed.
std::optional<std::string> first_new_non_finite(const Graph& graph, const Outcome& exposed);

} // namespace culpa
