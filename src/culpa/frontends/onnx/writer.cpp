#include "culpa/frontends/onnx/writer.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "culpa/frontends/onnx/rewrite.h"
#include "culpa/frontends/onnx/scopes.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/support/error.h"

namespace culpa::onnx {
namespace {

/// Smaller constants stay in the model file, where shape inference can read them.
constexpr size_t kInlineBytes = 1024;
/// The first version in which an initializer need not be listed as an input.
constexpr int64_t kIrWithPureConstants = 4;
constexpr int64_t kIntegerAttribute = 2;

/// Hands out "v0", "v1" and so on, the same for the same name.
class Pseudonyms {
public:
  explicit Pseudonyms(char letter) : letter_(letter) {}
  std::string of(std::string_view name) {
    return fmt::format("{}{}", letter_,
                       numbers_.try_emplace(std::string(name), numbers_.size()).first->second);
  }

private:
  char letter_;
  std::map<std::string, size_t> numbers_;
};

bool describes(const ValueInfoProto& info, const Tensor& tensor) {
  const auto fits = [](const Dimension& dimension, int64_t size) {
    return dimension.size < 0 || dimension.size == size;
  };
  return info.dtype == tensor.dtype() &&
         (!info.shape || std::ranges::equal(*info.shape, tensor.shape(), fits));
}

/// Adds one cut to a graph.
class CutWriter {
public:
  struct Style {
    /// Set where names must differ from those of other cuts, or leave room for the perturbations'.
    std::optional<size_t> number;
    bool anonymous = false;
    /// Large constants go to one of these: a file of their own, or the end of the model's.
    TensorFile* weights = nullptr;
    NamedTensors* appendix = nullptr;
  };

  CutWriter(const Imported& model, const Cut& cut, Style style, Message& graph, Program& program)
      : model_(model), cut_(cut), style_(style), graph_(graph), program_(program),
        rewriter_{.tensors = model.tensors,
                  .rename_value = [this](std::string_view name) { return as_read(name); },
                  .rename_result = [this](std::string_view name) { return spell('p', name); },
                  .rename_node = [this](std::string_view name) { return node_name(name); },
                  .strip = style.anonymous} {
    for (const ValueId id : cut.perturbed)
      perturbed_.insert(name_of(id));
  }

  void write() {
    for (const ValueId id : cut_.inputs)
      write_input(id);
    for (const ValueId id : cut_.perturbed) {
      const Tensor& value = cut_.values->at(id);
      const DType dtype = perturbation_dtype(value.dtype());
      program_.inputs.push_back(spell('d', name_of(id)));
      graph_.add(GraphTag::Input,
                 make_value_info(program_.inputs.back(), dtype, pinned(value.shape())));
    }
    for (const ValueId id : cut_.constants)
      write_constant(id);
    for (const std::vector<ValueId>* group : {&cut_.inputs, &cut_.constants})
      for (const ValueId id : *group)
        write_perturbation(id);
    for (const NodeId id : cut_.nodes)
      write_node(id);
    for (const ValueId id : cut_.outputs)
      write_output(id);
  }

private:
  const std::string& name_of(ValueId id) const { return model_.graph.value(id).name; }

  /// `role` tells apart a value, its perturbation and the steps between.
  std::string spell(char role, std::string_view name) {
    if (style_.anonymous)
      return value_pseudonyms_.of(name);
    return style_.number ? numbered_name(*style_.number, name, role) : std::string(name);
  }
  std::string as_read(std::string_view name) {
    return spell(perturbed_.contains(name) ? 'n' : 'p', name);
  }
  std::string node_name(std::string_view name) {
    std::string spelt = style_.anonymous ? node_pseudonyms_.of(name) : spell('p', name);
    if (model_.has_duplicate_node_names && !node_names_.insert(spelt).second)
      spelt += fmt::format("#{}", ++duplicates_);
    return spelt;
  }

  std::vector<Dimension> declared_shape(ValueId id) {
    std::vector<Dimension> shape = pinned(cut_.values->at(id).shape());
    if (!cut_.dynamic || !cut_.dynamic->contains(id))
      return shape;
    for (size_t axis = 0; const std::string& symbol : cut_.dynamic->at(id)) {
      if (!symbol.empty())
        shape[axis] = {.symbol = style_.anonymous ? symbol_pseudonyms_.of(symbol) : symbol};
      ++axis;
    }
    return shape;
  }

  void write_input(ValueId id) {
    program_.inputs.push_back(spell('p', name_of(id)));
    if (cut_.is_untouched)
      graph_.add(GraphTag::Input, model_.sources[id].input->bytes);
    else
      graph_.add(GraphTag::Input, make_value_info(program_.inputs.back(),
                                                  cut_.values->at(id).dtype(), declared_shape(id)));
  }

  Message write_weight(std::string_view name, const Tensor& tensor) const {
    return make_external_tensor_proto(name, tensor, style_.weights->path().filename().string(),
                                      style_.weights->add(tensor));
  }

  void write_constant(ValueId id) {
    const ValueSource& source = model_.sources[id];
    const Tensor *tensor = cut_.values->find(id), *original = model_.constants.find(id);
    const bool is_small = !tensor || tensor->byte_size() <= kInlineBytes;
    const bool is_original = !tensor || (original && original->data() == tensor->data() &&
                                         original->shape() == tensor->shape());
    const std::string name = spell('p', name_of(id));
    if (source.constant_node && is_small && is_original) {
      graph_.add(GraphTag::Node, rewriter_.node(source.constant_node->bytes));
    } else if (!source.sparse_initializer.empty()) {
      graph_.add(GraphTag::SparseInitializer, rewriter_.sparse_tensor(source.sparse_initializer));
    } else if (!tensor) {
      graph_.add(GraphTag::Initializer, rewriter_.tensor(source.initializer));
    } else {
      if (is_small)
        graph_.add(GraphTag::Initializer, make_tensor_proto(name, *tensor));
      else if (style_.weights)
        graph_.add(GraphTag::Initializer, write_weight(name, tensor->contiguous()));
      else
        style_.appendix->push_back({name, *tensor});
      // A runtime may not fold an initializer that could be overridden, so the listing matters.
      if (source.input || model_.proto.ir_version < kIrWithPureConstants)
        graph_.add(GraphTag::Input,
                   make_value_info(name, tensor->dtype(), pinned(tensor->shape())));
    }
  }

  void write_perturbation(ValueId id) {
    const std::string& name = name_of(id);
    if (!perturbed_.contains(name))
      return;
    const DType dtype = cut_.values->at(id).dtype();
    const std::string plain = spell('p', name), perturbation = spell('d', name),
                      moved = spell('n', name);
    if (bit_width(dtype) >= 32) {
      graph_.add(GraphTag::Node, make_node("Add", {plain, perturbation}, moved));
      return;
    }
    // Not every runtime can add 16-bit floats.
    const std::string wide = spell('w', name), sum = spell('s', name);
    graph_.add(GraphTag::Node, make_cast(plain, wide, DType::Float32));
    graph_.add(GraphTag::Node, make_node("Add", {wide, perturbation}, sum));
    graph_.add(GraphTag::Node, make_cast(sum, moved, dtype));
  }

  void write_node(NodeId id) {
    graph_.add(GraphTag::Node, rewriter_.node(model_.proto_of(id).bytes));
    for (const ValueId output : model_.graph.node(id).outputs) {
      write_perturbation(output);
      // Optimisers decide by the shapes that they are told, so the model's own notes are kept.
      const ValueInfoProto* info = model_.sources[output].info;
      const Tensor* tensor = cut_.values->find(output);
      if (info && tensor && describes(*info, *tensor) && !outputs_.contains(output))
        graph_.add(GraphTag::ValueInfo,
                   make_value_info(as_read(info->name), tensor->dtype(), declared_shape(output)));
    }
  }

  void write_output(ValueId id) {
    const std::string& name = program_.outputs.emplace_back(as_read(name_of(id)));
    const Tensor* tensor = cut_.values->find(id);
    if (const ValueInfoProto* declared = model_.sources[id].output; declared && cut_.is_untouched)
      graph_.add(GraphTag::Output, declared->bytes);
    else if (tensor) // Sizes are left open, so that a wrong one is computed and not refused.
      graph_.add(GraphTag::Output,
                 make_value_info(name, tensor->dtype(), std::vector<Dimension>(tensor->rank())));
    else
      graph_.add(GraphTag::Output, Message().add(ValueInfoTag::Name, name));
  }

  const Imported& model_;
  const Cut& cut_;
  Style style_;
  Message& graph_;
  Program& program_;
  Rewriter rewriter_;
  std::unordered_set<ValueId> outputs_{cut_.outputs.begin(), cut_.outputs.end()};
  std::unordered_set<std::string_view> perturbed_;
  std::unordered_set<std::string> node_names_;
  size_t duplicates_ = 0;
  Pseudonyms value_pseudonyms_{'v'}, node_pseudonyms_{'n'}, symbol_pseudonyms_{'d'};
};

/// Fields keep the order of their numbers, as protobuf's own writers do. OpenVINO knows a model by
/// its first few, and refuses one in which opsets come twice before the graph.
Message before_graph(const Imported& model) {
  return Message().add(ModelTag::IrVersion, model.proto.ir_version);
}

Message after_graph(const Imported& model, const std::vector<const NodeProto*>& nodes,
                    const Views& opsets, const Views& metadata, bool anonymous) {
  Message message;
  std::set<std::string_view> domains;
  for (const Views* group : {&opsets, &model.proto.opsets})
    for (const std::string_view opset : *group)
      if (domains.insert(opset_domain(opset)).second)
        message.add(ModelTag::Opset, opset);
  for (const std::string_view entry : metadata)
    message.add(ModelTag::Metadata, entry);

  Scopes scopes(model.proto);
  std::set<const FunctionProto*> called;
  for (const NodeProto* node : nodes)
    for (const FunctionProto* function : scopes.of_node(*node).functions)
      called.insert(function);
  const Rewriter rewriter{.tensors = model.tensors, .strip = anonymous};
  for (const FunctionProto* function : called)
    message.add(ModelTag::Function, rewriter.function(function->bytes));
  return message;
}

/// The appendix ends the graph, and goes straight from its mapping to the file.
void write_graph(FileWriter& file, const Message& graph, const NamedTensors& appendix) {
  std::vector<Message> headers;
  size_t graph_size = graph.encoded().size();
  for (const auto& [name, tensor] : appendix) {
    const std::string proto = start_tensor_proto(name, tensor).encoded();
    headers.push_back(
        Message().announce(GraphTag::Initializer, proto.size() + tensor.byte_size()).append(proto));
    graph_size += headers.back().encoded().size() + tensor.byte_size();
  }
  file.write(Message().announce(ModelTag::Graph, graph_size).encoded());
  file.write(graph.encoded());
  for (size_t k = 0; k < appendix.size(); ++k) {
    file.write(headers[k].encoded());
    file.write(appendix[k].tensor.contiguous().bytes());
  }
}

} // namespace

Program write_program(const Imported& model, std::span<const Cut> cuts, const fs::path& path,
                      TensorFile* weights, bool anonymous) {
  Program program{path};
  if (weights)
    program.attachments = {weights->path()};
  Message graph;
  const std::string_view name = model.proto.graph.name;
  graph.add(GraphTag::Name, anonymous || name.empty() ? "main" : name);
  std::vector<const NodeProto*> callers;
  NamedTensors appendix;
  for (size_t number = 0; const Cut& cut : cuts) {
    const bool is_numbered = cuts.size() > 1 || !cut.perturbed.empty();
    const CutWriter::Style style{is_numbered ? std::optional(number) : std::nullopt, anonymous,
                                 weights, &appendix};
    CutWriter(model, cut, style, graph, program).write();
    for (const NodeId id : cut.nodes)
      if (model.graph.node(id).has_body)
        callers.push_back(&model.proto_of(id));
    ++number;
  }
  const Views metadata = cuts.front().is_untouched ? model.proto.metadata : Views();
  FileWriter file(path);
  file.write(before_graph(model).encoded());
  write_graph(file, graph, appendix);
  file.write(after_graph(model, callers, {}, metadata, anonymous).encoded());
  return program;
}

void write_part(const Imported& model, size_t number, std::vector<ValueId> constants, NodeSet nodes,
                TensorFile& weights, Message& graph) {
  Cut cut{{std::move(nodes), SharedValues(SharedValues(), &model.constants)}};
  cut.constants = std::move(constants);
  Program unused;
  CutWriter(model, cut, {.number = number, .weights = &weights}, graph, unused).write();
}

std::string numbered_name(size_t number, std::string_view name, char role) {
  return fmt::format("{}{}_{}", role, number, name);
}

Message make_cast(std::string_view input, std::string_view output, DType dtype) {
  Message to;
  to.add(AttributeTag::Name, "to").add(AttributeTag::Int, code_of(dtype));
  return make_node("Cast", {input}, output)
      .add(NodeTag::Attribute, to.add(AttributeTag::Type, kIntegerAttribute));
}

Message wrap_graph(const Imported& model, const Message& graph,
                   const std::vector<const NodeProto*>& nodes, const Views& opsets) {
  return before_graph(model)
      .add(ModelTag::Graph, graph)
      .append(after_graph(model, nodes, opsets, {}, /*anonymous=*/false).encoded());
}

std::vector<Dimension> pinned(const Shape& shape) {
  std::vector<Dimension> dimensions;
  dimensions.reserve(shape.size());
  for (const int64_t size : shape)
    dimensions.push_back({size});
  return dimensions;
}

} // namespace culpa::onnx
