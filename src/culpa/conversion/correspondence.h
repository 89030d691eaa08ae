#pragma once

#include "culpa/frontends/onnx/splice.h"

namespace culpa {

/// The two models of a conversion, as they index arrays.
inline constexpr size_t kConverted = 0, kSource = 1;

/// Which parts of a converted model stand for which parts of its source.
struct Correspondence {
  /// What each model does to get from earlier links to one node's results.
  struct Step {
    std::array<NodeSet, 2> nodes;
    /// Positions in `links`.
    std::vector<size_t> results;
    std::vector<size_t> operands;
  };

  /// Values are matched by name. Throws `Error` unless the inputs and outputs all are.
  Correspondence(std::array<const Graph*, 2> graphs, std::array<const Values*, 2> values);

  /// The converted model, with the source's nodes for the steps that are `kept`.
  onnx::Splice splice(const std::vector<size_t>& kept) const;

  std::vector<onnx::Splice::Link> links;
  /// In the source's order.
  std::vector<Step> steps;
};

} // namespace culpa
