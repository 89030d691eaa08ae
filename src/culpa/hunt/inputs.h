#pragma once

#include <vector>

#include "culpa/graph/model.h"
#include "culpa/hunt/options.h"

namespace culpa {

/// Throws an `Error` that names `origin` unless the sample has exactly the model's inputs, each
/// with the dtype and a shape that the model declares.
void check_sample(const Graph& graph, const Sample& sample, std::string_view origin);

/// Ways to guess what a model's declarations leave open, the most demanding first. The reference
/// decides which of them is valid.
struct Guess {
  /// The size of a dynamic axis other than the first.
  int64_t length;
  bool may_be_negative;
};
std::span<const Guess> input_guesses();

/// Seeded inputs in which indices fit their tables, masks hold 0 and 1, lengths fit, and linked
/// dimensions are equal. Throws `Error` if the options do not fit the model.
Sample make_sample(const Graph& graph, const InputOptions& options, Guess guess, size_t iteration);

} // namespace culpa
