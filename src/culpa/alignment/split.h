#pragma once

#include <set>

#include "culpa/alignment/guesses.h"

namespace culpa::alignment {

/// A failing stretch, cut into parts at guessed links. Each part is fed the reference's values, so
/// it shows only its own error. A guess whose part fails is either a wrong guess or the result of a
/// fault. It is the latter only if, once it is fed, later values equal the reference's again.
class Split {
public:
  Split(ModelPair& models, const Stretch& whole, const Guesses& guesses);

  /// The parts that have yet to be run.
  std::vector<Stretch*> plan();
  /// Drops the guesses that the runs do not bear out. False if there are none.
  bool drop_wrong_guesses();

  bool has_guesses() const { return links_.size() > results_.size(); }
  /// By the trial's value that each computes.
  const std::map<ValueId, Stretch>& parts() const { return parts_; }

private:
  bool is_incidental(ValueId id) const;
  NodeSet nodes_for(size_t side, const Link& link) const;
  std::vector<ValueId> linked_operands(const Stretch& part) const;
  double error_when_unfed(ValueId id) const;
  bool is_confirmed(ValueId id);
  bool matches_again(const Stretch& fed, const Stretch& reader);
  bool meets_same_weight(const Stretch& fed, const Stretch& reader);
  void find_compensated(const Stretch& part, std::set<ValueId>& wrong) const;

  ModelPair& models_;
  const Stretch& whole_;
  bool may_confuse_layers_;
  std::map<ValueId, Link> links_;
  std::set<ValueId> results_;
  /// The reference's values in the links, and what those are views of.
  std::set<ValueId> counterparts_, origins_;
  std::map<ValueId, Stretch> parts_;
  /// For each link, the parts that read it.
  std::map<ValueId, std::vector<ValueId>> readers_;
  std::map<ValueId, bool> confirmed_;
  std::optional<TensorIndex> index_;
};

} // namespace culpa::alignment
