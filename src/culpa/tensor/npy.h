// NumPy's .npy and .npz files. Every failure throws an `Error` that names the file and the cause.
#pragma once

#include <filesystem>

#include "culpa/tensor/tensor.h"

namespace culpa {

/// Maps the data where its byte order allows.
Tensor read_npy(const std::filesystem::path& path);
/// The arrays in the archive's order, named without ".npy". Stored ones are mapped.
NamedTensors read_npz(const std::filesystem::path& path);

void write_npy(const std::filesystem::path& path, const Tensor& tensor);
void write_npz(const std::filesystem::path& path, const NamedTensors& tensors);

} // namespace culpa
