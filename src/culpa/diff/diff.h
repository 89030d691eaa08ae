#pragma once

#include "culpa/finding/finding.h"
#include "culpa/graph/model.h"
#include "culpa/numerics/tolerances.h"

namespace culpa {

/// Compares tensors by name or else by value, sample by sample. With a `graph` they are taken in
/// its order, and only those that differ while all before them agree are culprits. Requires as many
/// samples of each.
Report diff(std::span<const Sample> actual, std::span<const Sample> expected, const Graph* graph,
            const Tolerances& tolerances);

/// For each tensor of `sample`, the value of `graph` that it stands for, if any. It may be named
/// after the value or its node, or be an output by its position.
std::vector<std::optional<ValueId>> identify(const Sample& sample, const Graph& graph);

/// The sample, with each tensor that stands for a value of `graph` named after that. `graph` may be
/// null.
Sample in_terms_of(const Graph* graph, Sample sample);

} // namespace culpa
