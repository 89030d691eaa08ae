// What the ONNX standard says about its operators. Of an unknown operator nothing is assumed: its
// operands are data, and it may round.
#pragma once

#include "culpa/frontends/onnx/messages.h"
#include "culpa/graph/graph.h"

namespace culpa::onnx {

Use use_of_operand(const NodeProto& node, size_t index);
bool is_copy(const NodeProto& node);
/// Dropout counts if it is given a training mode, since that may be true.
bool may_be_random(const NodeProto& node);
/// Whether its attributes hold data that their description does not show.
bool holds_data(const NodeProto& node);

} // namespace culpa::onnx
