#pragma once

#include <map>

#include "culpa/frontends/tflite/file.h"
#include "culpa/graph/values.h"

namespace culpa::tflite {

/// How the quantised tensors that a graph computes cross the edges of its pieces.
enum class Quantised : uint8_t {
  AsIntegers,
  /// As the float32 numbers that they stand for, so that they can be matched with another model's.
  AsReals,
};

struct Unpacking {
  /// Of the op.
  size_t position;
  ValueId operand;
};

/// One entry point of a file, as a graph. A value's id is its tensor's index in the subgraph, and a
/// node's `position` is its operator's.
struct Imported {
  /// With no signature, it is the file's first subgraph. Throws `Error`.
  Imported(std::shared_ptr<const File> of_file, const Table* of_signature, Quantised in_form);

  const Table& subgraph() const { return file->subgraph(subgraph_index); }
  const Table& tensor(ValueId id) const { return subgraph().tables(SubgraphField::Tensors)[id]; }
  const Table& op(size_t position) const {
    return subgraph().tables(SubgraphField::Operators)[position];
  }
  bool crosses_as_reals(ValueId id) const {
    return form == Quantised::AsReals && graph.value(id).is_quantised;
  }

  std::shared_ptr<const File> file;
  const Table* signature;
  uint32_t subgraph_index;
  Quantised form;
  Graph graph;
  Values constants;
  /// Weights may be stored in a narrow or a sparse form, which an op unpacks. An accelerator does
  /// that while it compiles their reader, and cannot run the op alone. So the op is no node, and
  /// the reader's operand is the stored constant. This has each such op by the tensor that it
  /// gives.
  std::map<ValueId, Unpacking> unpackings;
};

} // namespace culpa::tflite
