// What the names of inputs and axes say about their meaning. Exporters of language models keep to
// the same conventions whichever format they write, so all front ends share these.
#pragma once

#include <string_view>

#include "culpa/graph/graph.h"

namespace culpa {

struct InputHint {
  /// It holds ones for tokens and zeros for padding.
  bool is_mask = false;
  /// It holds the lengths of the sequences in other inputs.
  bool is_length = false;
};

/// What an axis counts in a model with a key-value cache.
enum class Tokens : uint8_t { None, Cached, New, CachedAndNew };

InputHint hint_for_input(std::string_view name);
Tokens tokens_along(const Dimension& axis);
bool is_batch_axis(const std::vector<Dimension>& shape, size_t axis);

} // namespace culpa
