// Writes parts of a model as models of their own.
#pragma once

#include "culpa/frontends/onnx/import.h"
#include "culpa/frontends/onnx/splice.h"

namespace culpa::onnx {

/// Writes cuts as one model. Large constants go to `weights`, in the same folder, unless that is
/// null. A lone cut keeps its nodes byte for byte; among several, each one's names get a prefix.
Program write_program(const Imported& model, std::span<const Cut> cuts, const fs::path& path,
                      TensorFile* weights, bool anonymous);

Program write_splice(std::array<const Imported*, 2> models, const Splice& splice,
                     const fs::path& path, TensorFile& weights);

/// A ModelProto round `graph`, with the operator sets of `model`. Where `opsets` names a domain,
/// its version is used.
Message wrap_graph(const Imported& model, const Message& graph, const Functions& functions = {},
                   const Views& opsets = {});

std::vector<Dimension> pinned(const Shape& shape);

/// Makes a model out of a ModelProto's bytes.
using Load = std::function<std::shared_ptr<const Model>(std::string_view)>;

/// The function that a node calls, the branches of an If with the taken one first, or the body of
/// a Loop or Scan with a sample for each of its first iterations.
std::vector<Body> open_bodies(const Imported& model, NodeId node, const Values& values,
                              const Evaluate& evaluate, const Load& load);

} // namespace culpa::onnx
