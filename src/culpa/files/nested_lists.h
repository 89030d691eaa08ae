// Tensors as `tolist()` gives them. Private to this layer.
#pragma once

#include "culpa/files/json.h"

namespace culpa {

/// Booleans give bool, integers int64 (uint64 if only that holds them), and any float among them
/// float64. Throws `Error` if the lists are ragged or hold anything else.
Tensor tensor_from_lists(const JsonValue& lists);

} // namespace culpa
