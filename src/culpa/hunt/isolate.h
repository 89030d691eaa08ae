#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "culpa/hunt/prober.h"
#include "culpa/hunt/signature.h"

namespace culpa {

/// No culprit is larger. Past this, a list of nodes tells nobody what to fix.
inline constexpr size_t kLargestCulprit = 32;

using FindAxes = std::function<std::shared_ptr<const DynamicAxes>()>;
using OnProgress = std::function<void(const Cut&, const Outcome&)>;

/// A fault that showed while another failure was being narrowed down.
struct SideFailure {
  Piece piece;
  Outcome outcome;
};
/// By signature, each with the smallest piece that showed it.
using SideFailures = std::map<std::string, SideFailure>;

/// Narrows down one failure by bisection, and counts only failures with the same signature.
class Isolator {
public:
  /// `on_progress` is told of each piece that reproduces the failure. They only get smaller.
  Isolator(Prober prober, const Outcome& failure, OnProgress on_progress = {})
      : prober_(std::move(prober)), signatures_(prober_.graph()), failure_(failure),
        on_progress_(std::move(on_progress)) {}

  /// The least part of `piece` that fails in the same way. Its shapes are pinned, unless that
  /// loses the bug. Then its axes are dynamic, and what it computes from them is fed at run time.
  std::optional<Cut> isolate(Piece piece, const FindAxes& dynamic_axes);

  /// A piece may hold the nodes that compute a shape only because the bug needs that operand at run
  /// time, or built in. If so, this gives it without them.
  Piece without_shape_arithmetic(const Piece& piece);

  /// Whether the piece fails in the same way. One that the reference rejects is not run.
  bool reproduces(const Piece& piece);

  const SideFailures& side_failures() const { return side_failures_; }
  /// That of the prober, raised if the failure proved flaky.
  RetryPolicy retry_policy() const { return prober_.retry; }
  /// Whether the back end could not tell for some piece, so that a culprit may be too large.
  bool was_skipped() const { return was_skipped_; }

private:
  bool proves_flaky(const Piece& piece);

  Prober prober_;
  Signatures signatures_;
  const Outcome& failure_;
  OnProgress on_progress_;
  SideFailures side_failures_;
  bool was_skipped_ = false;
};

/// Parts of `within` that an error message points to, likeliest first: the nodes that it names,
/// their surroundings, and the nodes whose op it names.
std::vector<NodeSet> nodes_named_by(std::string_view message, const Graph& graph,
                                    const NodeSet& within);

} // namespace culpa
