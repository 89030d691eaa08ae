#pragma once

#include <string>
#include <unordered_set>

#include "culpa/hunt/outcome.h"

namespace culpa {

/// Tells whether two failures of one graph are the same failure.
class Signatures {
public:
  /// The graph must outlive this.
  explicit Signatures(const Graph& graph) : graph_(graph) {}

  /// The phase, the cause, and the message without names and numbers. All wrong results share one
  /// signature. Empty for an outcome that does not fail.
  std::string of(const Outcome& outcome) const;

  /// Whether a part fails as the whole does: with the same fault, or else with wrong results.
  bool may_explain(const Outcome& part, const Outcome& whole) const;

private:
  std::string gist(std::string_view message) const;
  bool is_name(std::string_view word) const;

  const Graph& graph_;
  /// Gathered for the first message, since wrong results have none.
  mutable std::unordered_set<std::string_view> names_;
};

} // namespace culpa
