#pragma once

#include "culpa/frontends/onnx/import.h"
#include "culpa/frontends/onnx/splice.h"
#include "culpa/graph/model.h"
#include "culpa/graph/tensor_file.h"

namespace culpa::onnx {

/// Writes cuts as one model. Large constants go to `weights`, in the same folder, unless that is
/// null. A lone cut keeps its nodes byte for byte; among several, each one's names get a prefix.
Program write_program(const Imported& model, std::span<const Cut> cuts, const fs::path& path,
                      TensorFile* weights, bool anonymous);

Program write_splice(std::array<const Imported*, 2> models, const Splice& splice,
                     const fs::path& path, TensorFile& weights);

/// Adds constants and nodes to `graph`, with each value under its `numbered_name`.
void write_part(const Imported& model, size_t number, std::vector<ValueId> constants, NodeSet nodes,
                TensorFile& weights, Message& graph);
std::string numbered_name(size_t number, std::string_view name, char role = 'p');
Message make_cast(std::string_view input, std::string_view output, DType dtype);

/// A ModelProto round `graph`, with the operator sets of `model` and the functions that `nodes`
/// call. Where `opsets` names a domain, its version is used.
Message wrap_graph(const Imported& model, const Message& graph,
                   const std::vector<const NodeProto*>& nodes, const Views& opsets = {});

std::vector<Dimension> pinned(const Shape& shape);

} // namespace culpa::onnx
