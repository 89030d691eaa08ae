#pragma once

#include <vector>

#include "culpa/hunt/lab.h"
#include "culpa/hunt/reference.h"

namespace culpa {

/// A reference that can run the model, and the samples to hunt with.
struct Baseline {
  std::shared_ptr<Reference> reference;
  std::vector<Sample> samples;
  /// Every value of the first sample.
  SharedValues first;
  Strings notes;
};

/// Makes inputs if `samples` is empty. Where the default reference cannot run the model, the next
/// installed back end stands in. Throws `Error` if none can.
Baseline establish_baseline(const Lab& lab, const Model& model, const std::vector<Sample>& samples);

} // namespace culpa
