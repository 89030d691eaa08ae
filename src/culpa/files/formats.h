// The parser and the writer of each format. Private to this layer.
//
// Parsers take bytes, and their errors give the cause alone. `name` is for a tensor that has none.
#pragma once

#include "culpa/files/files.h"
#include "culpa/support/limits.h"
#include "culpa/tensor/npy.h"
#include "culpa/tensor/storage.h"

namespace culpa {

Sample parse_safetensors(const std::shared_ptr<Storage>& file);
void write_safetensors(const fs::path& path, const Sample& sample);

/// External data must lie within `folder`.
NamedTensor parse_tensor_proto(const std::shared_ptr<Storage>& file, const std::string& name,
                               const fs::path& folder);

/// What the user gave for this name, else for every tensor, else what the fallback knows.
TensorHint hint_for(const std::string& name, const ReadOptions& options);
Tensor parse_raw(const std::shared_ptr<Storage>& file, const TensorHint& hint);

/// With padding, as in RFC 4648.
std::string encode_base64(std::string_view bytes);
std::shared_ptr<Storage> decode_base64(std::string_view text);

/// Polygraphy's JSON, or names and nested lists.
std::vector<Sample> parse_json_samples(std::string_view text, const std::string& name,
                                       const RawDTypes& raw_dtypes);
void write_polygraphy(const fs::path& path, Role role, const std::vector<Sample>& samples);

/// Loads a file of `torch.save` in a Python child, as weights only.
Sample load_torch_file(const fs::path& path, const std::string& name, const ReadOptions& options);

/// Reads a file of any format. Errors name it.
std::vector<Sample> read_tensor_file(const fs::path& path, const std::string& name,
                                     const ReadOptions& options);
std::vector<Sample> read_tensor_folder(const fs::path& folder, Role role,
                                       const ReadOptions& options);

/// Throws `Error` if two tensors share a name, or if one has more than `kMaxRank` axes.
void check_tensors(const Sample& sample);

} // namespace culpa
