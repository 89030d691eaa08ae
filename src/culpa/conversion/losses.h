#pragma once

#include "culpa/conversion/correspondence.h"
#include "culpa/hunt/evaluator.h"
#include "culpa/reproducer/records.h"

namespace culpa {

/// What one step of a conversion loses. Errors are RMS, relative to the source's result.
struct Loss {
  /// On the source's own operands. Unset if that could not be measured.
  std::optional<double> local;
  double accumulated = 0;
  /// Set if, from operands that its formats hold, it makes a NaN or an infinity that the source
  /// does not.
  std::optional<Mismatch> overflow;
  /// An operand is too large for the format that it has here.
  bool has_huge_operand = false;

  /// Keeps the worse of each.
  void merge(const Loss& other);
};

/// One for each step. `values` are those of one sample, and `target` runs the converted model.
std::vector<Loss> measure_losses(const Correspondence& pairing, const Model& converted,
                                 std::array<const Values*, 2> values, Evaluator& target,
                                 size_t batch_bytes);

} // namespace culpa
