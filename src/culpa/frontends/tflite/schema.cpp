#include "culpa/frontends/tflite/schema.h"

#include <algorithm>
#include <array>

#include "culpa/support/error.h"

namespace culpa::tflite {
namespace {

using Pointer = TableLayout::Pointer;

Pointer text(FieldId id) { return {id, Pointer::Kind::Text}; }
Pointer numbers(FieldId id, uint8_t width) { return {id, Pointer::Kind::Numbers, width}; }
Pointer table(FieldId id, const TableLayout& of) { return {id, Pointer::Kind::Table, 1, &of}; }
Pointer tables(FieldId id, const TableLayout& of) { return {id, Pointer::Kind::Tables, 1, &of}; }
Pointer one_of(FieldId id, const TableLayout& (*choose)(uint8_t)) {
  return {id, Pointer::Kind::Union, 1, nullptr, choose};
}

TableLayout int64_lists(std::initializer_list<FieldId> ids, std::vector<Pointer> others = {}) {
  for (const FieldId id : ids)
    others.push_back(numbers(id, sizeof(int64_t)));
  return {std::move(others)};
}

/// `layouts` has the members of a union that hold more than numbers.
const TableLayout& member(const std::map<uint8_t, TableLayout>& layouts, uint8_t type,
                          uint8_t last) {
  static const TableLayout kNumbersOnly;
  if (type > last)
    throw Error("it has options or parameters of a kind that is newer than this culpa");
  const auto found = layouts.find(type);
  return found == layouts.end() ? kNumbersOnly : found->second;
}

constexpr uint8_t kVarHandleOptions = 111;

const TableLayout& options(uint8_t type) {
  static const std::map<uint8_t, TableLayout> kLayouts = {
      {3, {{numbers(1, 4), numbers(2, 4)}}}, // ConcatEmbeddings
      {8, {{numbers(5, 1)}}},                // FullyConnected
      {17, {{numbers(0, 4)}}},               // Reshape
      {30, {{numbers(0, 4)}}},               // Squeeze
      {kVarHandleOptions, {{text(0), text(1)}}},
      {115, {{numbers(0, 4)}}}, // Bucketize
  };
  return member(kLayouts, type, 126);
}

/// These are mostly StableHLO's.
const TableLayout& options2(uint8_t type) {
  static const std::map<uint8_t, TableLayout> kLayouts = {
      {2, int64_lists({0})},                                                      // BroadcastInDim
      {3, int64_lists({0, 1, 2})},                                                // Slice
      {4, int64_lists({0, 1, 2, 3, 7, 10, 13}, {numbers(4, 1), numbers(16, 4)})}, // Convolution
      {5, {{text(0), text(2), numbers(4, 4), numbers(5, 1)}}},                    // CustomCall
      {6, int64_lists({0})},                                                      // Reduce
      {7, int64_lists({1, 2, 3})},                                                // Scatter
      {9, int64_lists({0})},                                                      // DynamicSlice
      {10, int64_lists({0, 1, 2})},                                               // Pad
      {12, int64_lists({0, 1, 2, 3}, {numbers(4, 4)})},                           // DotGeneral
      {13, int64_lists({0, 1, 2, 3, 4})},                                         // ReduceWindow
      {16, int64_lists({0, 1, 2, 4})},                                            // Gather
      {17, int64_lists({0})},                                                     // Transpose
      {21, {{text(0), numbers(2, 1)}}},                                           // Composite
      {23, {{numbers(0, 4)}}},                                                    // Case
  };
  return member(kLayouts, type, 23);
}

constexpr uint8_t kBlockwise = 2, kMultiAxis = 3;

const TableLayout& quantisation_details(uint8_t type) {
  static const std::map<uint8_t, TableLayout> kLayouts = {
      {1, {{numbers(0, 1)}}}, {kBlockwise, {{numbers(3, 4)}}}, {kMultiAxis, {{numbers(3, 4)}}}};
  return member(kLayouts, type, kMultiAxis);
}

const TableLayout& sparse_indices(uint8_t type) {
  static const std::map<uint8_t, TableLayout> kLayouts = {
      {1, {{numbers(0, 4)}}}, {2, {{numbers(0, 2)}}}, {3, {{numbers(0, 1)}}}};
  return member(kLayouts, type, 3);
}

const TableLayout& tensor_layout() {
  using Q = QuantisationField;
  using T = TensorField;
  static const TableLayout kQuantisation{{numbers(Q::Min, 4), numbers(Q::Max, 4),
                                          numbers(Q::Scale, 4), numbers(Q::ZeroPoint, 8),
                                          one_of(Q::Details, quantisation_details)},
                                         Q::Axis + 1};
  static const TableLayout kSparseAxis{{one_of(3, sparse_indices), one_of(5, sparse_indices)}, 6};
  static const TableLayout kSparsity{{numbers(0, 4), numbers(1, 4), tables(2, kSparseAxis)}, 3};
  static const TableLayout kVariant{{numbers(0, 4)}, 3};
  static const TableLayout kTensor{
      {numbers(T::Shape, 4), text(T::Name), table(T::Quantisation, kQuantisation),
       table(T::Sparsity, kSparsity), numbers(T::ShapeSignature, 4), tables(T::Variants, kVariant)},
      T::ExternalBuffer + 1};
  return kTensor;
}

const TableLayout& subgraph_layout() {
  using O = OperatorField;
  using S = SubgraphField;
  static const TableLayout kOperator{{numbers(O::Inputs, 4), numbers(O::Outputs, 4),
                                      one_of(O::Options, options), numbers(O::CustomOptions, 1),
                                      numbers(O::MutatedInputs, 1), numbers(O::Intermediates, 4),
                                      one_of(O::Options2, options2)},
                                     O::Options2 + 1};
  static const TableLayout kSubgraph{{tables(S::Tensors, tensor_layout()), numbers(S::Inputs, 4),
                                      numbers(S::Outputs, 4), tables(S::Operators, kOperator),
                                      text(S::Name)},
                                     S::Name + 1};
  return kSubgraph;
}

constexpr auto kTypes = std::to_array<std::pair<int8_t, DType>>({{0, DType::Float32},
                                                                 {1, DType::Float16},
                                                                 {2, DType::Int32},
                                                                 {3, DType::UInt8},
                                                                 {4, DType::Int64},
                                                                 {6, DType::Bool},
                                                                 {7, DType::Int16},
                                                                 {8, DType::Complex64},
                                                                 {9, DType::Int8},
                                                                 {10, DType::Float64},
                                                                 {11, DType::Complex128},
                                                                 {12, DType::UInt64},
                                                                 {15, DType::UInt32},
                                                                 {16, DType::UInt16},
                                                                 {17, DType::Int4},
                                                                 {18, DType::BFloat16},
                                                                 {20, DType::UInt4},
                                                                 {21, DType::Float8E4M3FN},
                                                                 {22, DType::Float8E5M2}});

} // namespace

const TableLayout& model_layout() {
  using M = ModelField;
  using S = SignatureField;
  static const TableLayout kCode{{text(CodeField::Custom)}, CodeField::Builtin + 1};
  static const TableLayout kBuffer{{numbers(BufferField::Data, 1)}, BufferField::Size + 1};
  static const TableLayout kNamedIndex{{text(NamedIndexField::Name)}, NamedIndexField::Index + 1};
  // Field 3 is a tag that is no longer used.
  static const TableLayout kSignature{
      {tables(S::Inputs, kNamedIndex), tables(S::Outputs, kNamedIndex), text(S::Key), text(3)},
      S::Subgraph + 1};
  static const TableLayout kModel{{tables(M::Codes, kCode), tables(M::Subgraphs, subgraph_layout()),
                                   text(M::Description), tables(M::Buffers, kBuffer),
                                   numbers(M::OldMetadata, 4), tables(M::Metadata, kNamedIndex),
                                   tables(M::Signatures, kSignature)},
                                  M::Signatures + 1};
  return kModel;
}

std::optional<DType> dtype_of(const Table& tensor) {
  const auto* const found = std::ranges::find(kTypes, tensor.number<int8_t>(TensorField::Type),
                                              &std::pair<int8_t, DType>::first);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

int8_t type_code(DType dtype) {
  const auto* const found = std::ranges::find(kTypes, dtype, &std::pair<int8_t, DType>::second);
  if (found == kTypes.end())
    throw Error("a .tflite file cannot hold {}", name_of(dtype));
  return found->first;
}

std::vector<int32_t> SubgraphReference::indices_in(const Table& op) const {
  const Table& held = op.table(options);
  return is_list ? held.numbers<int32_t>(field) : std::vector{held.number<int32_t>(field)};
}

std::vector<SubgraphReference> subgraph_references(const Table& op) {
  constexpr FieldId kFirst = OperatorField::Options, kSecond = OperatorField::Options2;
  static const std::multimap<uint8_t, SubgraphReference> kByType = {
      {16, {kFirst, 0}},                            // Call
      {92, {kFirst, 0}},        {92, {kFirst, 1}},  // If
      {93, {kFirst, 0}},        {93, {kFirst, 1}},  // While
      {103, {kFirst, 0}},                           // CallOnce
      {5, {kSecond, 4, true}},                      // CustomCall
      {6, {kSecond, 1}},                            // Reduce
      {7, {kSecond, 6}},                            // Scatter
      {13, {kSecond, 5}},                           // ReduceWindow
      {14, {kSecond, 2}},                           // Sort
      {15, {kSecond, 0}},       {15, {kSecond, 1}}, // While
      {21, {kSecond, 1}},                           // Composite
      {23, {kSecond, 0, true}},                     // Case
  };
  std::vector<SubgraphReference> found;
  for (const auto& [type, reference] : kByType)
    if (op.has(reference.options) && op.number<uint8_t>(reference.options - 1) == type)
      found.push_back(reference);
  return found;
}

std::vector<FieldId> tensor_references(const Table& tensor) {
  const Table& quantisation = tensor.table(TensorField::Quantisation);
  const auto type = quantisation.number<uint8_t>(QuantisationField::DetailsType);
  return type == kBlockwise || type == kMultiAxis ? std::vector<FieldId>{0, 1}
                                                  : std::vector<FieldId>();
}

std::optional<FieldId> variable_name_field(const Table& op) {
  return op.number<uint8_t>(OperatorField::OptionsType) == kVarHandleOptions
             ? std::optional<FieldId>(1)
             : std::nullopt;
}

} // namespace culpa::tflite
