// Made-up inputs of the kinds that back ends often get wrong.
#pragma once

#include "culpa/hunt/prober.h"

namespace culpa {

struct HardSample {
  /// Completes "inputs with ...", as in "rounding ties".
  std::string trait;
  /// Ways to have that trait, the hardest first.
  std::vector<Sample> candidates;
};

/// Variations on a made-up sample, with its shapes. `values` are the reference's for it. Inputs
/// that steer the model, such as indices, lengths, masks and settings, keep their values.
std::vector<HardSample> make_hard_samples(const Graph& graph, const InputOptions& options,
                                          const Sample& first, const Values& values);

/// The first candidate that the model takes and whose results are defined, with the reference's
/// values for it. `first` are those for the sample that it varies.
std::optional<std::pair<Sample, SharedValues>>
choose_candidate(const Prober& prober, const HardSample& hard, const Values& first);

} // namespace culpa
