#pragma once

#include <nanobind/nanobind.h>

#include "culpa/tensor/tensor.h"

namespace culpa {

namespace nb = nanobind;

/// Views a NumPy array, a PyTorch tensor, another DLPack exporter or a number. Only what cannot be
/// viewed, such as a tensor on a GPU, is copied. The result keeps the memory alive, and can be
/// released without the GIL.
Tensor to_tensor(nb::handle value);
/// Also takes strings, and a list, a dict or None for a sequence, a map or an empty optional.
Tensor to_model_input(nb::handle value);

/// As `to_tensor`, for writing to. Throws `Error` unless that reaches the value's own memory.
Tensor to_writable_tensor(nb::handle value);

std::vector<Tensor> to_tensors(nb::handle values);
/// Throws `Error`.
DType parse_dtype(std::string_view name);

/// A read-only view with the tensor's strides. 4-bit elements are copied, to a byte each.
nb::object to_numpy(const Tensor& tensor);

void bind_tensor(nb::module_& module);

} // namespace culpa
