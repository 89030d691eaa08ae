// Ways to guess which values inside a failing stretch stand for each other. Behind a fault no value
// is equal any more, so most go by the place of a value. `Split` tests each guess by feeding it.
#pragma once

#include "culpa/alignment/stretch.h"

namespace culpa::alignment {

struct Guesses {
  std::vector<Link> links;
  /// Whether a value may have been linked to its like in another layer. Ops without weights would
  /// then agree all the same, and so prove nothing.
  bool may_confuse_layers = false;
};

using Guesser = Guesses (*)(ModelPair&, const Stretch&);

/// Links the values that go from one layer of weights to the next. Most ports keep those.
Guesses guess_layers(ModelPair& models, const Stretch& stretch);

/// The surest first.
std::span<const Guesser> all_guessers();

} // namespace culpa::alignment
