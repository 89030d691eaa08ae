#include "culpa/frontends/tflite/builder.h"

#include <algorithm>

#include <fmt/core.h>

#include "culpa/frontends/tflite/ops.h"
#include "culpa/support/file.h"

namespace culpa::tflite {
namespace {

constexpr size_t kBufferAlignment = 64;

size_t aligned(size_t offset) {
  return (offset + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

Table table_of(const FileBuilder::Subgraph& subgraph) {
  return Table()
      .set_tables(SubgraphField::Tensors, subgraph.tensors)
      .set_numbers(SubgraphField::Inputs, subgraph.inputs)
      .set_numbers(SubgraphField::Outputs, subgraph.outputs)
      .set_tables(SubgraphField::Operators, subgraph.operators)
      .set_text(SubgraphField::Name, subgraph.name);
}

/// With a `start`, they lie one after another from there on, past the flatbuffer.
std::vector<Table> tables_of(const std::vector<std::string_view>& buffers, size_t start) {
  std::vector<Table> tables;
  for (const std::string_view bytes : buffers) {
    Table& table = tables.emplace_back();
    if (bytes.empty())
      continue;
    if (start == 0) {
      table.set_bytes(BufferField::Data, bytes);
      continue;
    }
    table.set_number<uint64_t>(BufferField::Offset, start)
        .set_number<uint64_t>(BufferField::Size, bytes.size());
    start = aligned(start + bytes.size());
  }
  return tables;
}

} // namespace

int32_t FileBuilder::Subgraph::add_tensor(Table tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<int32_t>(tensors.size() - 1);
}

int32_t FileBuilder::add_subgraph() {
  subgraphs_.emplace_back();
  return static_cast<int32_t>(subgraphs_.size() - 1);
}

uint32_t FileBuilder::add_buffer(std::string_view bytes) {
  if (bytes.empty())
    return 0;
  const auto [entry, is_new] =
      buffer_indices_.try_emplace({bytes.data(), bytes.size()}, buffers_.size());
  if (is_new)
    buffers_.push_back(bytes);
  return entry->second;
}

uint32_t FileBuilder::add_buffer(const Tensor& tensor) {
  return add_buffer(kept_.emplace_back(tensor.contiguous()).bytes());
}

uint32_t FileBuilder::add_code(const Table& code) {
  const auto [entry, is_new] =
      code_indices_.try_emplace({fmt::format("{} {}", code.bytes(CodeField::Custom), op_name(code)),
                                 code.number<int32_t>(CodeField::Version, 1)},
                                codes_.size());
  if (is_new)
    codes_.push_back(code);
  return entry->second;
}

int32_t FileBuilder::add_op(Subgraph& to, std::string_view op, const std::vector<int32_t>& inputs,
                            Table result) {
  const int32_t index = to.add_tensor(std::move(result));
  to.operators.push_back(Table()
                             .set_number(OperatorField::Code, add_code(code_named(op)))
                             .set_numbers(OperatorField::Inputs, inputs)
                             .set_numbers(OperatorField::Outputs, std::vector{index}));
  return index;
}

void FileBuilder::write(const std::filesystem::path& path, size_t most_inline) const {
  std::vector<Table> subgraphs;
  std::ranges::transform(subgraphs_, std::back_inserter(subgraphs), table_of);
  Table model = model_;
  model.set_number(ModelField::Version, kSchemaVersion)
      .set_tables(ModelField::Codes, codes_)
      .set_tables(ModelField::Subgraphs, std::move(subgraphs));
  const auto flatbuffer = [&](size_t start) {
    return model.set_tables(ModelField::Buffers, tables_of(buffers_, start)).serialise(kIdentifier);
  };
  size_t total = 0;
  for (const std::string_view bytes : buffers_)
    total += bytes.size();
  if (total <= most_inline)
    return write_file(path, flatbuffer(0));

  // The size of the flatbuffer does not depend on the offsets in it.
  FileWriter file(path);
  file.write(flatbuffer(aligned(flatbuffer(kBufferAlignment).size())));
  for (const std::string_view bytes : buffers_) {
    file.align(kBufferAlignment);
    file.write(bytes);
  }
}

Table& set_shape(Table& tensor, const Shape& shape) {
  return tensor.set_numbers(TensorField::Shape, std::vector<int32_t>(shape.begin(), shape.end()));
}

Table make_tensor_table(std::string name, DType dtype, const Shape& shape) {
  return set_shape(Table().set_text(TensorField::Name, std::move(name)), shape)
      .set_number(TensorField::Type, type_code(dtype))
      .set_number<uint8_t>(TensorField::HasRank, 1);
}

int32_t Copier::tensor(Scope& scope, int32_t index) {
  if (index == kNoTensor)
    return index;
  if (const auto known = scope.tensors.find(index); known != scope.tensors.end())
    return known->second;
  Table copy = scope.from.tables(SubgraphField::Tensors)[index];
  copy.set_number(TensorField::Buffer, builder_.add_buffer(file_.data_of(copy)))
      .set_text(TensorField::Name, rename_(copy.bytes(TensorField::Name)));
  if (const std::vector<FieldId> references = tensor_references(copy); !references.empty()) {
    Table quantisation = copy.table(TensorField::Quantisation),
          details = quantisation.table(QuantisationField::Details);
    for (const FieldId id : references)
      details.set_number(id, tensor(scope, details.number<int32_t>(id)));
    copy.set_table(TensorField::Quantisation,
                   quantisation.set_table(QuantisationField::Details, details));
  }
  return scope.tensors[index] = scope.to.add_tensor(std::move(copy));
}

std::vector<int32_t> Copier::tensors(Scope& scope, const Table& holder, FieldId id) {
  std::vector<int32_t> indices = holder.numbers<int32_t>(id);
  for (int32_t& index : indices)
    index = tensor(scope, index);
  return indices;
}

int32_t Copier::subgraph(int32_t index) {
  if (!subgraphs_.contains(index)) {
    const int32_t copy = builder_.add_subgraph();
    subgraphs_.try_emplace(index, copy, Scope{file_.subgraph(index), builder_.subgraph(copy)});
    unfinished_.push_back(index);
  }
  return subgraphs_.at(index).first;
}

void Copier::op(Scope& scope, Table op, const std::vector<int32_t>& inputs) {
  for (const SubgraphReference& reference : subgraph_references(op)) {
    std::vector<int32_t> indices = reference.indices_in(op);
    for (int32_t& index : indices)
      index = subgraph(index);
    Table options = op.table(reference.options);
    op.set_table(reference.options, reference.is_list
                                        ? options.set_numbers(reference.field, indices)
                                        : options.set_number(reference.field, indices.front()));
  }
  if (const std::optional<FieldId> field = variable_name_field(op)) {
    Table options = op.table(OperatorField::Options);
    op.set_table(OperatorField::Options, options.set_text(*field, rename_(options.bytes(*field))));
  }
  if (const std::string_view custom = file_.custom_options_of(op); !custom.empty())
    op.set_bytes(OperatorField::CustomOptions, custom);
  if (op.has(OperatorField::Intermediates))
    op.set_numbers(OperatorField::Intermediates, tensors(scope, op, OperatorField::Intermediates));
  op.erase(OperatorField::LargeOptionsOffset)
      .erase(OperatorField::LargeOptionsSize)
      .set_number(OperatorField::Code, builder_.add_code(file_.code_of(op)))
      .set_numbers(OperatorField::Inputs, inputs)
      .set_numbers(OperatorField::Outputs, tensors(scope, op, OperatorField::Outputs));
  scope.to.operators.push_back(std::move(op));
}

void Copier::finish() {
  while (!unfinished_.empty()) {
    const int32_t index = unfinished_.back();
    unfinished_.pop_back();
    Scope& scope = scope_of(index);
    scope.to.name = rename_(scope.from.bytes(SubgraphField::Name));
    scope.to.inputs = tensors(scope, scope.from, SubgraphField::Inputs);
    scope.to.outputs = tensors(scope, scope.from, SubgraphField::Outputs);
    for (const Table& each : scope.from.tables(SubgraphField::Operators))
      op(scope, each, tensors(scope, each, OperatorField::Inputs));
  }
}

} // namespace culpa::tflite
