// What differs between the two sides of a failing stretch, where that can be told.
#pragma once

#include "culpa/alignment/stretch.h"

namespace culpa::alignment {

struct Difference {
  Strings sentences;
  /// Equal for repeats of one mistake, so it holds no names.
  std::string cause;
  /// Both sides have a number, such as an epsilon, and it is not the same.
  bool is_in_a_setting = false;
};

/// From the ops of the two sides, their attributes and their scalar constants.
Difference compare_definitions(ModelPair& models, const Stretch& stretch);

/// From the weights, for each stretch. A weight is named only if the stretch was run with the
/// reference's in its place, and was then right.
std::vector<Difference> compare_weights(ModelPair& models, const std::vector<Stretch>& stretches);

/// The stored floats that the nodes read.
std::vector<ValueId> constants_read(const Side& side, const NodeSet& nodes);

} // namespace culpa::alignment
