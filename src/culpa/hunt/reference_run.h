#pragma once

#include <vector>

#include "culpa/hunt/context.h"
#include "culpa/hunt/evaluator.h"

namespace culpa {

/// Made-up inputs of a kind that back ends often get wrong.
struct HardSample {
  /// Completes "inputs with ...", as in "rounding ties".
  std::string trait;
  Sample sample;
};

/// A reference that can run the model, and the samples to hunt with.
struct ReferenceRun {
  std::shared_ptr<Evaluator> reference;
  std::vector<Sample> samples;
  /// Every value of the first sample.
  SharedValues first;
  Strings notes;
  /// To be tried if the model passes on `samples`. One that the reference refuses is left out, as
  /// is one for which it gives NaN or infinity.
  std::vector<HardSample> hard_samples;
};

/// Makes inputs if `samples` is empty. Where the default reference cannot run the model, the next
/// installed back end stands in. Throws `Error` if none can.
ReferenceRun run_reference(const HuntContext& context, const Model& model,
                           const std::vector<Sample>& samples);

} // namespace culpa
