#pragma once

#include <vector>

#include "culpa/graph/model.h"
#include "culpa/hunt/options.h"

namespace culpa {

/// Throws an `Error` that names `origin` unless the sample has exactly the model's inputs, each
/// with the dtype and a shape that the model declares.
void check_sample(const Graph& graph, const Sample& sample, std::string_view origin);

/// What a sample that fits the model gives one input. A plain tensor for a container holds its
/// items, and an optional input may be left out.
Tensor value_for(const Graph& graph, const Input& input, const Sample& sample);

/// A way to guess what a model's declarations leave open.
struct Guess {
  /// The size of a dynamic axis that is not taken for a batch.
  int64_t length;
  bool may_be_negative;
  /// Whether a mask ends in zeros.
  bool is_padded = true;
  /// The size of those that are.
  int64_t batch = 1;
  /// Exceptions to both, by the symbol of an axis, or for one that has none, as in "x[1]".
  std::map<std::string, int64_t> sizes;
};

/// The likeliest and most demanding first. The reference decides which of them is valid.
std::vector<Guess> input_guesses(const Graph& graph);

/// Whether an input holds measurements, as opposed to indices, lengths, masks, settings, categories
/// or values that the user chose, so that other values would be just as valid.
bool is_free(const Graph& graph, const Input& input, const InputOptions& options,
             const Shape& shape);

/// Seeded inputs in which indices fit their tables, masks hold 0 and 1, lengths fit, and linked
/// dimensions are equal. Throws `Error` if the options do not fit the model.
Sample make_sample(const Graph& graph, const InputOptions& options, const Guess& guess,
                   size_t iteration);

} // namespace culpa
