// The other answers that an op may give where its definition leaves something open.
#pragma once

#include "culpa/numerics/latitude.h"
#include "culpa/tensor/tensor.h"

namespace culpa {

/// One run of such an op.
struct OpenOp {
  Latitude latitude;
  std::vector<Tensor> operands;
  std::vector<Tensor> results;
};

/// The valid results of which the one at `position` is nearest to `wanted`. Requires that `wanted`
/// has that result's shape.
std::vector<Tensor> nearest_answer(const OpenOp& op, size_t position, const Tensor& wanted);

/// Valid results in which every open choice has moved on by so many turns. One turn changes all
/// that is open, so if it changes nothing, then these operands leave nothing open.
std::vector<Tensor> other_answer(const OpenOp& op, size_t turns);

} // namespace culpa
