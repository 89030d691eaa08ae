#pragma once

#include "culpa/hunt/case.h"
#include "culpa/support/cancellation.h"

namespace culpa {

/// Changes the tensors at a culprit's edge, for as long as it fails in the same way.
class Shrinker {
public:
  explicit Shrinker(Case culprit);

  /// Shortens axes, then tries plainer values. Stops after a few dozen compiles.
  void shrink();
  /// Replaces what is left of the user's data by random numbers. Gives the values that could not
  /// be replaced without losing the bug.
  std::vector<ValueId> anonymize();

  const Case& result() const { return best_; }
  bool has_changed() const { return has_changed_; }

private:
  /// Axes of one size: anywhere, or at one position counted from the last.
  struct Axes {
    int64_t size;
    std::optional<size_t> from_last;
    auto operator<=>(const Axes&) const = default;
  };
  using Edits = std::vector<std::pair<ValueId, Tensor>>;

  void shorten_axes(bool by_position);
  Edits shortened(Axes axes, int64_t length) const;
  void simplify_values();
  /// Keeps the edits if the reference accepts them and the bug remains.
  bool try_edits(const Edits& edits);
  bool is_same_bug(const Cut& cut, const Outcome& outcome) const;
  bool is_spent() const;
  const Tensor& tensor(ValueId id) const { return best_.cut.values->at(id); }

  Case best_;
  std::string signature_;
  double least_severity_;
  /// The values at the edge: those that decide shapes, those that are data, and of those the ones
  /// that are still the user's.
  std::vector<ValueId> structure_, data_, private_;
  bool has_changed_ = false;
  size_t probes_ = 0;
  size_t tries_ = 0;
  Clock::time_point start_ = Clock::now();
};

} // namespace culpa
