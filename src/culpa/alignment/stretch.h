#pragma once

#include "culpa/alignment/side.h"
#include "culpa/hunt/outcome.h"

namespace culpa::alignment {

/// What each model does to get from values that both have to the next such value.
struct Stretch {
  std::array<NodeSet, 2> nodes;
  /// There is one, unless the stretch is the whole model.
  std::vector<Link> results;
  /// Of the model under trial: right operands, and what its own nodes made of them.
  SharedValues values;
  /// Its result, held to the noise of the reference's nodes.
  Outcome outcome;
  /// How far its result is from the reference's. Infinite if it could not be run.
  double error = 0;
  /// It fails, or its error is doubtful.
  bool is_suspect = false;

  const Link& result() const { return results.front(); }
  const Tensor& actual() const { return values->at(result().trial); }
};

/// Runs the trial's nodes of each stretch on the operands in its `values`, and judges its result.
/// With `is_screened`, a gross error fails without its noise being measured.
void run(ModelPair& models, const std::vector<Stretch*>& stretches, bool is_screened);
/// Judges the results that the stretches have already.
void judge(ModelPair& models, const std::vector<Stretch*>& stretches, bool is_screened);

/// For each stretch, whether the rounding of the trial's own nodes could explain its error.
std::vector<bool> is_own_noise(ModelPair& models, const std::vector<Stretch>& stretches);

std::vector<Stretch*> addresses_of(std::vector<Stretch>& stretches);

} // namespace culpa::alignment
