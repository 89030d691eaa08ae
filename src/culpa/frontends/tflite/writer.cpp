#include "culpa/frontends/tflite/writer.h"

#include <algorithm>
#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include <fmt/core.h>

#include "culpa/frontends/tflite/builder.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/tensor/elements.h"

namespace culpa::tflite {
namespace {

/// Weights that have been shrunk keep the scales of their first channels.
void keep_scales_for(Table& tensor) {
  Table own = tensor.table(TensorField::Quantisation);
  std::vector<float> scales = own.numbers<float>(QuantisationField::Scale);
  std::vector<int64_t> zeros = own.numbers<int64_t>(QuantisationField::ZeroPoint);
  const Shape shape = shape_of(tensor);
  const auto axis = own.number<uint32_t>(QuantisationField::Axis);
  if (axis >= shape.size() || std::ssize(scales) <= std::max<int64_t>(shape[axis], 1))
    return;
  scales.resize(shape[axis]);
  zeros.resize(std::min(zeros.size(), scales.size()));
  own.set_numbers(QuantisationField::Scale, scales)
      .set_numbers(QuantisationField::ZeroPoint, zeros);
  tensor.set_table(TensorField::Quantisation, std::move(own));
}

/// Adds one cut to a file's first subgraph.
class CutWriter {
public:
  CutWriter(const Imported& model, const Cut& cut, std::string prefix, bool anonymous,
            FileBuilder& builder, Program& program)
      : model_(model), cut_(cut), prefix_(std::move(prefix)), anonymous_(anonymous),
        builder_(builder), main_(builder.subgraph(0)), program_(program),
        copier_(*model.file, builder, std::bind_front(&CutWriter::renamed, this)),
        scope_{model.subgraph(), main_} {}

  void write() {
    for (const ValueId id : cut_.inputs)
      add_input(receive(id));
    for (const ValueId id : cut_.perturbed) {
      const Tensor& value = cut_.values->at(id);
      perturbations_[id] = main_.add_tensor(make_tensor_table(
          name_of(id) + "/perturbation", perturbation_dtype(value.dtype()), value.shape()));
      add_input(perturbations_[id]);
    }
    for (const ValueId id : cut_.constants)
      write_constant(id);
    for (const std::vector<ValueId>* group : {&cut_.inputs, &cut_.constants})
      for (const ValueId id : *group)
        perturb(id);
    write_ops();
    for (const ValueId id : cut_.outputs)
      write_output(id);
    if (cut_.is_untouched && !anonymous_)
      keep_signatures_and_metadata();
    copier_.finish();
  }

private:
  std::string renamed(std::string_view name) {
    if (anonymous_)
      return fmt::format(
          "v{}", pseudonyms_.try_emplace(std::string(name), pseudonyms_.size()).first->second);
    return prefix_ + std::string(name);
  }
  std::string name_of(ValueId id) { return renamed(model_.graph.value(id).name); }
  std::string name_at(int32_t index) const {
    return std::string(main_.tensors[index].bytes(TensorField::Name));
  }

  /// The value's own tensor, with the shape that it has in the cut.
  int32_t declare(ValueId id) {
    const int32_t index = copier_.tensor(scope_, static_cast<int32_t>(id));
    Table& tensor = main_.tensors[index].set_text(TensorField::Name, name_of(id));
    if (const Tensor* value = cut_.values->find(id))
      keep_scales_for(set_shape(tensor, value->shape()));
    if (!cut_.is_untouched)
      tensor.erase(TensorField::ShapeSignature);
    return current_[id] = index;
  }

  /// A new tensor like the one at `index`.
  Table like(int32_t index, std::string_view suffix) const {
    return Table(main_.tensors[index])
        .erase(TensorField::Buffer)
        .set_text(TensorField::Name, name_at(index) + std::string(suffix));
  }
  Table floats_like(int32_t index, std::string_view suffix) const {
    return like(index, suffix)
        .erase(TensorField::Quantisation)
        .set_number(TensorField::Type, type_code(DType::Float32));
  }
  int32_t add_op(std::string_view op, const std::vector<int32_t>& inputs, Table result) {
    return builder_.add_op(main_, op, inputs, std::move(result));
  }

  void add_input(int32_t index) {
    main_.inputs.push_back(index);
    program_.inputs.push_back(name_at(index));
  }

  /// Gives the tensor that takes the value as culpa holds it.
  int32_t receive(ValueId id) {
    const int32_t own = declare(id);
    if (!model_.crosses_as_reals(id))
      return own;
    const int32_t reals = main_.add_tensor(floats_like(own, "/real"));
    current_[id] = add_op("QUANTIZE", {reals}, like(own, "/quantised"));
    return reals;
  }

  void write_constant(ValueId id) {
    const int32_t index = receive(id);
    if (const Tensor* value = cut_.values->find(id))
      main_.tensors[index].set_number(TensorField::Buffer, builder_.add_buffer(*value));
  }

  /// The perturbation of a value that crosses as integers counts steps.
  void perturb(ValueId id) {
    const auto found = perturbations_.find(id);
    if (found == perturbations_.end())
      return;
    int32_t& value = current_.at(id);
    int32_t change = found->second;
    const Table result = like(value, "/perturbed");
    const std::optional<float> step = step_of(result);
    if (!step && bit_width(cut_.values->at(id).dtype()) >= 32) {
      value = add_op("ADD", {value, change}, result);
      return;
    }
    if (step && !model_.crosses_as_reals(id)) {
      const int32_t scale = main_.add_tensor(
          make_tensor_table(name_at(value) + "/step", DType::Float32, {})
              .set_number(TensorField::Buffer,
                          builder_.add_buffer(make_tensor(DType::Float32, {}, {*step}))));
      change = add_op("MUL", {change, scale}, like(change, "/real"));
    }
    const int32_t wide = add_op(step ? "DEQUANTIZE" : "CAST", {value}, floats_like(value, "/wide"));
    value = add_op(step ? "QUANTIZE" : "CAST", {add_op("ADD", {wide, change}, like(wide, "/sum"))},
                   result);
  }

  /// The nodes and the ops that unpack their weights, in the order of the file.
  void write_ops() {
    std::map<size_t, std::function<void()>> writers;
    for (const NodeId id : cut_.nodes) {
      const Node& node = model_.graph.node(id);
      writers[node.position] = [this, &node] { write_node(node); };
      for (ValueId read : model_.op(node.position).numbers<int32_t>(OperatorField::Inputs))
        for (; model_.unpackings.contains(read); read = model_.unpackings.at(read).operand)
          writers[model_.unpackings.at(read).position] = [this, read] { write_unpacking(read); };
    }
    for (const auto& [position, write] : writers)
      write();
  }

  void write_unpacking(ValueId result) {
    const auto& [position, operand] = model_.unpackings.at(result);
    const int32_t stored = current_.at(operand), unpacked = declare(result);
    keep_scales_for(set_shape(main_.tensors[unpacked], shape_of(main_.tensors[stored])));
    copier_.op(scope_, model_.op(position), {stored});
  }

  void write_node(const Node& node) {
    const Table& op = model_.op(node.position);
    std::vector<int32_t> inputs = op.numbers<int32_t>(OperatorField::Inputs);
    for (int32_t& input : inputs)
      if (input != kNoTensor)
        input = current_.contains(input) ? current_.at(input) : declare(input);
    // A reference that quantised a perturbed input would magnify the perturbation, or lose it.
    if (node.input_bits > 0 && !cut_.perturbed.empty() && inputs[1] != kNoTensor &&
        tensor_references(main_.tensors[inputs[1]]).empty())
      inputs[1] = add_op("DEQUANTIZE", {inputs[1]}, floats_like(inputs[1], "/real"));
    for (const ValueId output : node.outputs)
      declare(output);
    copier_.op(scope_, op, inputs);
    for (const ValueId output : node.outputs)
      perturb(output);
  }

  void write_output(ValueId id) {
    int32_t index = current_.contains(id) ? current_.at(id) : declare(id);
    if (model_.crosses_as_reals(id))
      index = add_op("DEQUANTIZE", {index}, floats_like(index, "/real"));
    main_.outputs.push_back(index);
    program_.outputs.push_back(name_at(index));
  }

  /// The ports of the cut's own signature. One that the user's lacks is named after its tensor.
  std::vector<Table> own_ports(FieldId side, const std::vector<ValueId>& ids,
                               const std::vector<int32_t>& indices) const {
    const std::span<const Table> declared = model_.signature->tables(side);
    std::vector<Table> ports;
    std::unordered_set<const Table*> used;
    for (size_t k = 0; k < ids.size(); ++k) {
      const auto found = std::ranges::find_if(declared, [&](const Table& port) {
        return port.number<uint32_t>(NamedIndexField::Index) == ids[k] && used.insert(&port).second;
      });
      ports.push_back(found == declared.end()
                          ? Table().set_text(NamedIndexField::Name, name_at(indices[k]))
                          : *found);
      ports.back().set_number(NamedIndexField::Index, indices[k]);
    }
    return ports;
  }

  Table copy_of_other(Table signature) {
    const auto index = signature.number<int32_t>(SignatureField::Subgraph);
    signature.set_number(SignatureField::Subgraph, copier_.subgraph(index));
    for (const FieldId side : {SignatureField::Inputs, SignatureField::Outputs}) {
      std::vector<Table> ports(signature.tables(side).begin(), signature.tables(side).end());
      for (Table& port : ports)
        port.set_number(
            NamedIndexField::Index,
            copier_.tensor(copier_.scope_of(index), port.number<int32_t>(NamedIndexField::Index)));
      signature.set_tables(side, std::move(ports));
    }
    return signature;
  }

  void keep_signatures_and_metadata() {
    const Table& original = model_.file->model();
    std::vector<Table> signatures, metadata;
    if (model_.signature)
      signatures.push_back(
          Table(*model_.signature)
              .set_number<uint32_t>(SignatureField::Subgraph, 0)
              .set_tables(SignatureField::Inputs,
                          own_ports(SignatureField::Inputs, cut_.inputs, main_.inputs))
              .set_tables(SignatureField::Outputs,
                          own_ports(SignatureField::Outputs, cut_.outputs, main_.outputs)));
    for (const Table& signature : original.tables(ModelField::Signatures))
      if (&signature != model_.signature)
        signatures.push_back(copy_of_other(signature));
    for (Table entry : original.tables(ModelField::Metadata))
      metadata.push_back(entry.set_number(NamedIndexField::Index,
                                          builder_.add_buffer(model_.file->buffer(
                                              entry.number<uint32_t>(NamedIndexField::Index)))));
    builder_.model()
        .set_tables(ModelField::Signatures, std::move(signatures))
        .set_tables(ModelField::Metadata, std::move(metadata));
  }

  const Imported& model_;
  const Cut& cut_;
  std::string prefix_;
  bool anonymous_;
  FileBuilder& builder_;
  FileBuilder::Subgraph& main_;
  Program& program_;
  Copier copier_;
  Copier::Scope scope_;
  /// For each value, the tensor that later nodes read, and the input that perturbs it.
  std::unordered_map<ValueId, int32_t> current_, perturbations_;
  std::map<std::string, size_t> pseudonyms_;
};

} // namespace

Program write_program(const Imported& model, std::span<const Cut> cuts,
                      const std::filesystem::path& path, bool anonymous) {
  Program program{path};
  FileBuilder builder;
  builder.subgraph(0).name = "main";
  for (size_t number = 0; const Cut& cut : cuts)
    CutWriter(model, cut, cuts.size() > 1 ? fmt::format("p{}_", number++) : "", anonymous, builder,
              program)
        .write();
  builder.write(path);
  return program;
}

} // namespace culpa::tflite
