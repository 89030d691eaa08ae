// The numbers of the fields of a .tflite file that culpa reads or changes.
#pragma once

#include <optional>

#include "culpa/frontends/tflite/table.h"
#include "culpa/tensor/dtype.h"

namespace culpa::tflite {

inline constexpr const char* kIdentifier = "TFL3";
inline constexpr uint32_t kSchemaVersion = 3;
/// Among an op's operands, one that is left out.
inline constexpr int32_t kNoTensor = -1;

// NOLINTBEGIN(performance-enum-size): they all stand for a `FieldId`.
struct ModelField {
  enum : FieldId {
    Version,
    Codes,
    Subgraphs,
    Description,
    Buffers,
    OldMetadata,
    Metadata,
    Signatures
  };
};
struct SubgraphField {
  enum : FieldId { Tensors, Inputs, Outputs, Operators, Name };
};
struct TensorField {
  enum : FieldId {
    Shape,
    Type,
    Buffer,
    Name,
    Quantisation,
    IsVariable,
    Sparsity,
    ShapeSignature,
    HasRank,
    Variants,
    ExternalBuffer
  };
};
struct OperatorField {
  enum : FieldId {
    Code,
    Inputs,
    Outputs,
    OptionsType,
    Options,
    CustomOptions,
    CustomFormat,
    MutatedInputs,
    Intermediates,
    LargeOptionsOffset,
    LargeOptionsSize,
    Options2Type,
    Options2
  };
};
struct CodeField {
  enum : FieldId { OldBuiltin, Custom, Version, Builtin };
};
struct BufferField {
  enum : FieldId { Data, Offset, Size };
};
struct QuantisationField {
  enum : FieldId { Min, Max, Scale, ZeroPoint, DetailsType, Details, Axis };
};
struct SignatureField {
  enum : FieldId { Inputs, Outputs, Key, Subgraph = 4 };
};
/// An input or an output of a signature, and also an entry of the metadata with its buffer.
struct NamedIndexField {
  enum : FieldId { Name, Index };
};
// NOLINTEND(performance-enum-size)

const TableLayout& model_layout();

/// Unset for strings, resources and other types whose elements culpa cannot hold.
std::optional<DType> dtype_of(const Table& tensor);
int8_t type_code(DType dtype);

/// A field of an op's options that names subgraphs.
struct SubgraphReference {
  /// `OperatorField::Options` or `Options2`, and the field within that.
  FieldId options;
  FieldId field;
  bool is_list = false;

  std::vector<int32_t> indices_in(const Table& op) const;
};
std::vector<SubgraphReference> subgraph_references(const Table& op);

/// The fields of a tensor's `Details` that name other tensors, which hold the scales of its blocks.
std::vector<FieldId> tensor_references(const Table& tensor);

/// The field of an op's `Options` that names a variable, if it has one.
std::optional<FieldId> variable_name_field(const Table& op);

} // namespace culpa::tflite
