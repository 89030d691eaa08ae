#pragma once

#include <functional>

#include "culpa/frontends/onnx/messages.h"
#include "culpa/frontends/onnx/tensor_proto.h"

namespace culpa::onnx {

/// Copies messages into another model. Only names change, and external data is brought inside,
/// since the copy will lie in another folder. Every other field keeps its bytes.
struct Rewriter {
  using Rename = std::function<std::string(std::string_view)>;

  Message node(std::string_view message) const;
  Message tensor(std::string_view message) const;
  Message sparse_tensor(std::string_view message) const;
  Message value_info(std::string_view message) const;
  Message function(std::string_view message) const;

  const TensorReader& tensors;
  /// Each of these keeps the name if it is unset. None is called on an empty name.
  Rename rename_value;
  /// For the results of the outermost node. If unset, `rename_value` serves.
  Rename rename_result;
  Rename rename_node;
  /// Given the name of a function's attribute, its value, or null to leave the attribute out.
  std::function<const AttributeProto*(std::string_view)> resolve;
  /// Drop documentation, metadata and the names of graphs.
  bool strip = false;
  /// Drop the attribute that allows a node to compute with fewer bits.
  bool full_precision = false;
};

} // namespace culpa::onnx
