// Which inputs and outputs of two models stand for each other: by name, else by position.
#pragma once

#include "culpa/alignment/side.h"

namespace culpa::alignment {

/// A sample of the graph `from`, with the names, formats and channel order that `to` takes. `side`
/// is that of `to`. Throws `Error` if an input of `to` has no clear counterpart.
Sample translate(const Sample& sample, const Graph& from, const Graph& to, size_t side,
                 Strings& notes);

/// A link for each output that both models have. Throws `Error` if the pairing is ambiguous.
std::vector<Link> link_outputs(const ModelPair& models, Strings& notes);

} // namespace culpa::alignment
