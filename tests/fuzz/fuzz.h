// What the fuzz targets share. A parser may refuse its input with an `Error`, and in no other way.
#pragma once

#include <algorithm>
#include <array>

#include "culpa/support/error.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/storage.h"

namespace culpa::fuzz {

/// Each target defines it.
void parse(const std::shared_ptr<Storage>& file);

/// Reads both ends of a tensor, so that a view which leaves its file is seen.
inline void touch(const Tensor& tensor) {
  std::array<double, 1> number{};
  if (tensor.size() > 0)
    for (const int64_t position : {int64_t{0}, real_count(tensor) - 1})
      load(tensor, position, number);
}

inline void touch(const NamedTensors& tensors) {
  for (const NamedTensor& each : tensors)
    touch(each.tensor);
}

} // namespace culpa::fuzz
