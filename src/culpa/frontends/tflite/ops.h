// What culpa knows of LiteRT's built-in ops.
#pragma once

#include "culpa/frontends/tflite/table.h"
#include "culpa/graph/graph.h"

namespace culpa::tflite {

/// As in "CONV_2D", or a custom op's own name.
std::string op_name(const Table& code);
/// The entry of a model's operator codes for the built-in op of this name.
Table code_named(std::string_view op);

/// A node with all that its op and its options tell, and no operands yet.
Node describe_op(const Table& code, const Table& op);
Use use_of_operand(std::string_view op, size_t position);

/// Whether it reads or changes a variable or a hash table, and so depends on the ops before it.
bool has_state(std::string_view op);
/// Whether it quantises a float input by itself if its weights are quantised.
bool may_quantise_input(std::string_view op);

} // namespace culpa::tflite
