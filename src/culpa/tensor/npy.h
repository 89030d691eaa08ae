// NumPy's .npy and .npz files. Every failure throws an `Error` that names the file and the cause.
//
// NumPy has no type code for the formats of ml_dtypes, and saves them as raw bytes. So do we, one
// byte for a 4-bit element, and we name the format in a comment of the header, which NumPy skips.
// In files without that comment, two raw bytes are bfloat16, and one is what the caller expects.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "culpa/tensor/tensor.h"

namespace culpa {

/// Maps the data where its byte order allows.
Tensor read_npy(const std::filesystem::path& path, std::optional<DType> raw_dtype = {});
/// The arrays in the archive's order, named without ".npy". Stored ones are mapped.
NamedTensors read_npz(const std::filesystem::path& path,
                      const std::map<std::string, DType>& raw_dtypes = {});

void write_npy(const std::filesystem::path& path, const Tensor& tensor);
void write_npz(const std::filesystem::path& path, const NamedTensors& tensors);

/// The format to assume for raw bytes. It is asked only if a header has those.
using RawDType = std::function<std::optional<DType>()>;
/// Views the .npy file that takes `size` bytes at `offset` in `storage`. Errors give the cause
/// alone.
Tensor view_npy(const std::shared_ptr<Storage>& storage, size_t offset, size_t size,
                const RawDType& raw_dtype = {});

/// As `RawDType`, for the array of this name.
using RawDTypes = std::function<std::optional<DType>(const std::string&)>;
/// As `read_npz`. Errors give the cause alone.
NamedTensors view_npz(std::shared_ptr<Storage> storage, const RawDTypes& raw_dtypes);

/// A .npy file of a row-major, little-endian array.
struct NpyParts {
  std::string header;
  std::shared_ptr<Storage> data;
};
NpyParts npy_parts(const Tensor& tensor);
/// What `write_npy` would write.
std::string npy_bytes(const Tensor& tensor);

} // namespace culpa
