#pragma once

#include <vector>

#include "culpa/hunt/context.h"
#include "culpa/hunt/evaluator.h"

namespace culpa {

/// A reference that can run the model, and the samples to hunt with.
struct ReferenceRun {
  std::shared_ptr<Evaluator> reference;
  std::vector<Sample> samples;
  /// Every value of the first sample.
  SharedValues first;
  Strings notes;
};

/// As `Evaluator::capture`, but also throws `Fault` if the reference let invalid inputs through.
SharedValues capture_valid(const Model& model, Evaluator& reference, const Sample& sample);

/// Makes inputs if `samples` is empty. Where the default reference cannot run the model, the next
/// installed back end stands in. Throws `Error` if none can.
ReferenceRun run_reference(const HuntContext& context, const Model& model,
                           const std::vector<Sample>& samples);

} // namespace culpa
