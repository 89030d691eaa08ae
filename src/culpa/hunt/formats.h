#pragma once

#include "culpa/graph/values.h"
#include "culpa/numerics/judge_results.h"

namespace culpa {

/// The number formats that a model used in one run.
struct Formats {
  Formats(const Graph& graph, const Values& values);

  bool is_quantised_from(const Formats& source) const { return quantised > source.quantised; }
  bool is_narrower_than(const Formats& source) const;
  /// Has the policy allow for what this model rounds away and its source does not.
  void allow_for(const Formats& source, ComparePolicy& policy) const;

  /// Of the floats that it computes from its inputs.
  DType coarsest = DType::Float64;
  /// How many of its values are numbers of 8 bits or fewer, and the fewest bits among those.
  size_t quantised = 0;
  int quantised_bits = 8;
  /// Whether its ops quantise their results too.
  bool has_quantised_values = false;
};

} // namespace culpa
