#pragma once

#include <array>

#include "culpa/hunt/evaluator.h"
#include "culpa/numerics/matching.h"

namespace culpa::alignment {

/// The model under trial and the reference model, as they index arrays.
inline constexpr size_t kTrial = 0, kReference = 1;

/// One of two models, with every value that it computed from one sample.
class Side {
public:
  Side(const Model& of_model, Evaluator& by_evaluator, SharedValues run)
      : model(of_model), graph(of_model.graph()), evaluator(by_evaluator), values(std::move(run)) {}

  /// Requires a value that is a tensor.
  const Fingerprint& fingerprint(ValueId id);
  /// The earliest value whose elements this one only rearranges. It may be the value itself.
  ValueId origin(ValueId id);
  /// The tensors that the nodes compute, in order.
  std::vector<ValueId> results_of(const NodeSet& nodes) const;
  /// Those, and what the nodes read, with their ids as keys.
  TensorIndex index(const NodeSet& nodes);
  /// Reading through these would cost more than all other values together.
  bool is_large_weight(ValueId id) const;

  const Model& model;
  const Graph& graph;
  Evaluator& evaluator;
  SharedValues values;

private:
  std::unordered_map<ValueId, Fingerprint> fingerprints_;
  std::unordered_map<ValueId, ValueId> origins_;
};

/// A value of the model under trial, and the one of the reference model that it should equal.
struct Link {
  ValueId trial = kNoValue;
  ValueId reference = kNoValue;
  /// From the reference's tensor to the trial's. Unset for outputs whose shapes do not fit.
  std::optional<Layout> layout;
};

struct ModelPair {
  Side& side(size_t which) { return which == kTrial ? trial : reference; }

  /// The reference's tensor, in the form that the model under trial gives the value.
  Tensor right_value(const Link& link) const;
  /// A tensor of the model under trial, in the form that the reference gives the value.
  Tensor as_reference(const Link& link, const Tensor& tensor) const;
  /// How far a tensor of the model under trial is from the reference's.
  double error_of(const Link& link, const Tensor& tensor) const;

  Side trial;
  Side reference;
  ComparePolicy policy;
  /// Values that are nearer than this are taken to stand for each other.
  double tolerance = 0;
  size_t batch_bytes = 0;
  /// If set, a stretch with a larger error is divided though it passes, since fewer nodes have less
  /// noise to hide a fault in.
  std::optional<double> doubtful_error;
};

} // namespace culpa::alignment
