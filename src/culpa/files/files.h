// The tensor files that users have. Every failure throws an `Error` with the file and the cause.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "culpa/graph/model.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/file.h"
#include "culpa/support/text.h"

namespace culpa {

/// What is known of a tensor from outside its file.
struct TensorHint {
  std::optional<DType> dtype;
  /// A negative size stands for whatever fits.
  std::optional<Shape> shape;
};

struct ReadOptions {
  /// From --dtype and --shape, for files of bare data. An empty name stands for every tensor.
  std::map<std::string, TensorHint> given;
  /// Asked about a tensor of bare data for what `given` leaves open. It gets the name in the file.
  std::function<TensorHint(const std::string&)> fallback;
  /// The interpreter for what only Python can read, unless CULPA_PYTHON names another.
  std::string python = "python3";
  /// Ends the wait for that interpreter. It may be null.
  const Cancellation* cancellation = nullptr;
};

/// Which tensors are wanted from a place that has both, as `test_data_set_0` does.
enum class Role : uint8_t { Inputs, Outputs };

/// Reads a file, or a folder of files. Most hold one sample, and Polygraphy's may hold several. A
/// tensor that has no name of its own is named after its file, without the extension.
std::vector<Sample> read_samples(const fs::path& path, Role role, const ReadOptions& options);

/// Runs `load_data` of a script for Polygraphy's --data-loader-script.
std::vector<Sample> run_data_loader(const fs::path& script, const std::string& function,
                                    const ReadOptions& options);

/// Throws `Error` if `write_samples` would refuse this path for so many samples.
void check_writable(const fs::path& path, size_t samples);
/// By the extension: Polygraphy's .json, or for one sample .npz or .safetensors. The file is
/// replaced in one step.
void write_samples(const fs::path& path, Role role, const std::vector<Sample>& samples);

/// For each of `wanted`, the position in `sample` of the tensor that stands for it, if one does.
/// Names match exactly, else as tools spell them in file names, else by position where the sample's
/// names are only positions, as `arr_0` is, or where there is one of each.
std::vector<std::optional<size_t>> match_names(const Sample& sample, const Strings& wanted);

/// The tensor in `dtype`, if it was only saved another way: as float64 for a narrower float, or as
/// other numbers that `dtype` holds exactly. Unset if not, or if a value would overflow.
std::optional<Tensor> recast(const Tensor& tensor, DType dtype);

} // namespace culpa
