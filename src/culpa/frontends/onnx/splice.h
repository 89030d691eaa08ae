#pragma once

#include <array>

#include "culpa/graph/model.h"

namespace culpa::onnx {

/// One program, made of parts of two models that compute the same thing. Arrays go by model.
struct Splice {
  /// A value that both models have. Either may compute it for the other.
  struct Link {
    std::array<ValueId, 2> values;
    std::array<DType, 2> dtypes;
    size_t rank = 0;
  };
  /// Nodes that read only links, constants and each other's results.
  struct Segment {
    size_t model = 0;
    NodeSet nodes;
  };

  std::vector<Link> links;
  /// In topological order. The program's inputs and outputs are the first model's, and are links.
  std::vector<Segment> segments;
};

/// Requires models from `read_model`. Gives a temporary program.
Program assemble(const Model& first, const Model& second, const Splice& splice);

} // namespace culpa::onnx
