#include "culpa/frontends/tflite/file.h"

#include "culpa/support/error.h"
#include "culpa/support/file_kind.h"

namespace culpa::tflite {
namespace {

constexpr size_t kIdentifierOffset = 4;
constexpr size_t kMostAxes = 32;

void require_index(int64_t index, size_t count, std::string_view what) {
  if (index < 0 || index >= static_cast<int64_t>(count))
    throw Error("it is damaged: it names {} {}, and has only {}", what, index, count);
}

Table parse_model(std::string_view bytes) {
  if (bytes.size() > kIdentifierOffset && bytes.substr(kIdentifierOffset).starts_with(kIdentifier))
    return Table::parse(bytes, model_layout());
  const std::string_view kind = bytes.empty() ? "empty" : kind_of_file(bytes);
  throw Error("it is {}; expected a LiteRT model", kind.empty() ? "some other kind of file" : kind);
}

} // namespace

File::File(std::shared_ptr<Storage> bytes)
    : storage_(std::move(bytes)), model_(parse_model(storage_->bytes())) {
  if (const auto version = model_.number<uint32_t>(ModelField::Version); version != kSchemaVersion)
    throw Error("it has version {} of the format; expected {}", version, kSchemaVersion);
  require_index(0, model_.tables(ModelField::Subgraphs).size(), "subgraph");
  for (const Table& subgraph : model_.tables(ModelField::Subgraphs))
    check_subgraph(subgraph);
  for (const Table& signature : model_.tables(ModelField::Signatures))
    check_signature(signature);
  for (const Table& entry : model_.tables(ModelField::Metadata))
    buffer(entry.number<uint32_t>(NamedIndexField::Index));
}

void File::check_subgraph(const Table& subgraph) const {
  const std::span<const Table> tensors = subgraph.tables(SubgraphField::Tensors);
  const auto check_tensors = [&](const Table& holder, FieldId id, bool may_lack) {
    for (const int32_t index : holder.numbers<int32_t>(id))
      if (index != kNoTensor || !may_lack)
        require_index(index, tensors.size(), "tensor");
  };
  check_tensors(subgraph, SubgraphField::Inputs, false);
  check_tensors(subgraph, SubgraphField::Outputs, false);
  for (const Table& tensor : tensors) {
    if (tensor.number<uint32_t>(TensorField::ExternalBuffer) != 0)
      throw Error("its weights are in another file; expected a model that holds its own");
    if (shape_of(tensor).size() > kMostAxes)
      throw Error("it is damaged: a tensor has {} axes", shape_of(tensor).size());
    element_count(shape_of(tensor));
    data_of(tensor);
    const Table& details =
        tensor.table(TensorField::Quantisation).table(QuantisationField::Details);
    for (const FieldId id : tensor_references(tensor))
      if (const auto index = details.number<int32_t>(id); index != kNoTensor) {
        require_index(index, tensors.size(), "tensor");
        if (!tensor_references(tensors[index]).empty())
          throw Error("it is damaged: the scales of a tensor's blocks have blocks themselves");
      }
  }
  for (const Table& op : subgraph.tables(SubgraphField::Operators)) {
    code_of(op);
    custom_options_of(op);
    for (const FieldId id :
         {OperatorField::Inputs, OperatorField::Outputs, OperatorField::Intermediates})
      check_tensors(op, id, true);
    for (const SubgraphReference& reference : subgraph_references(op))
      for (const int32_t index : reference.indices_in(op))
        require_index(index, model_.tables(ModelField::Subgraphs).size(), "subgraph");
  }
}

void File::check_signature(const Table& signature) const {
  const auto index = signature.number<uint32_t>(SignatureField::Subgraph);
  require_index(index, model_.tables(ModelField::Subgraphs).size(), "subgraph");
  for (const FieldId id : {SignatureField::Inputs, SignatureField::Outputs})
    for (const Table& port : signature.tables(id))
      require_index(port.number<uint32_t>(NamedIndexField::Index),
                    subgraph(index).tables(SubgraphField::Tensors).size(), "tensor");
}

const Table& File::code_of(const Table& op) const {
  const auto index = op.number<uint32_t>(OperatorField::Code);
  require_index(index, model_.tables(ModelField::Codes).size(), "operator code");
  return model_.tables(ModelField::Codes)[index];
}

std::string_view File::past_flatbuffer(uint64_t offset, uint64_t size) const {
  // A converter leaves an offset of 1 where there is nothing.
  if (offset <= 1)
    return {};
  if (offset > storage_->size() || size > storage_->size() - offset)
    throw Error("it is truncated: it has {} bytes, and names {} from byte {} on", storage_->size(),
                size, offset);
  return storage_->bytes().substr(offset, size);
}

std::string_view File::buffer(uint32_t index) const {
  const std::span<const Table> buffers = model_.tables(ModelField::Buffers);
  if (index == 0 && buffers.empty())
    return {};
  require_index(index, buffers.size(), "buffer");
  const Table& own = buffers[index];
  return !own.bytes(BufferField::Data).empty()
             ? own.bytes(BufferField::Data)
             : past_flatbuffer(own.number<uint64_t>(BufferField::Offset),
                               own.number<uint64_t>(BufferField::Size));
}

std::string_view File::data_of(const Table& tensor) const {
  return buffer(tensor.number<uint32_t>(TensorField::Buffer));
}

std::string_view File::custom_options_of(const Table& op) const {
  return !op.bytes(OperatorField::CustomOptions).empty()
             ? op.bytes(OperatorField::CustomOptions)
             : past_flatbuffer(op.number<uint64_t>(OperatorField::LargeOptionsOffset),
                               op.number<uint64_t>(OperatorField::LargeOptionsSize));
}

Shape shape_of(const Table& tensor) {
  const std::vector<int32_t> sizes = tensor.numbers<int32_t>(TensorField::Shape);
  return {sizes.begin(), sizes.end()};
}

std::optional<float> step_of(const Table& tensor) {
  const std::vector<float> scales =
      tensor.table(TensorField::Quantisation).numbers<float>(QuantisationField::Scale);
  const std::optional<DType> dtype = dtype_of(tensor);
  const bool can_be_quantised =
      dtype == DType::Int8 || dtype == DType::UInt8 || dtype == DType::Int16;
  return can_be_quantised && scales.size() == 1 && scales.front() > 0
             ? std::optional(scales.front())
             : std::nullopt;
}

} // namespace culpa::tflite
