// TF32 loosens the hold on matrix products alone. Every other op is still held to float32.
#pragma once

#include "culpa/graph/cut.h"

namespace culpa {

/// The operands that a GPU could round to TF32. Empty unless the node multiplies float32 matrices,
/// as a convolution, an attention or a recurrent layer also does.
std::vector<ValueId> tf32_operands(const Node& node, const Values& values);

/// Whether a node of the cut that could use TF32 gives the value, or only such nodes take it.
bool meets_tf32(const Graph& graph, const Cut& cut, ValueId value);

} // namespace culpa
