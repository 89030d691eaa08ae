#pragma once

#include <functional>
#include <map>

#include "culpa/hunt/prober.h"
#include "culpa/hunt/signature.h"

namespace culpa {

/// No culprit is larger. Past this, a list of nodes tells nobody what to fix.
inline constexpr size_t kLargestCulprit = 32;

/// Narrows down one failure by bisecting the intact graph. This is the way for a fault, which takes
/// its whole batch down, and for wrong results that small pieces do not show.
class Isolator {
public:
  using FindAxes = std::function<std::shared_ptr<const DynamicAxes>()>;

  /// Makes `prober` try harder if a failure proves flaky.
  explicit Isolator(Prober& prober) : prober_(prober), signatures_(prober.graph()) {}

  /// The least part of `piece` that fails as `failure` does. Its shapes are pinned, unless that
  /// loses the bug.
  std::optional<Cut> isolate(Piece piece, const Outcome& failure, const FindAxes& dynamic_axes);
  /// Whether the piece fails as `failure` does. One that the reference rejects is not run.
  bool reproduces(const Piece& piece, const Outcome& failure);

  struct Sighting {
    Piece piece;
    Outcome outcome;
  };
  /// Faults other than the one sought, by signature, each with the smallest piece that showed it.
  const std::map<std::string, Sighting>& other_faults() const { return other_faults_; }
  const Signatures& signatures() const { return signatures_; }
  /// Whether the back end could not tell for some piece, so that a culprit may be too large.
  bool was_skipped() const { return was_skipped_; }

  /// If set, is told of each piece that reproduces the failure. They only get smaller.
  std::function<void(const Cut&, const Outcome&)> on_progress;

private:
  bool proves_flaky(const Piece& piece, const Outcome& failure);

  Prober& prober_;
  Signatures signatures_;
  std::map<std::string, Sighting> other_faults_;
  bool was_skipped_ = false;
};

} // namespace culpa
