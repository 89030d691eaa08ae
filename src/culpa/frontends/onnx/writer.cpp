#include "culpa/frontends/onnx/writer.h"

#include <algorithm>
#include <unordered_set>

#include <fmt/core.h>

#include "culpa/frontends/onnx/rewrite.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/support/append.h"

namespace culpa::onnx {
namespace {

/// Smaller constants stay in the model file, where shape inference can read them.
constexpr size_t kInlineBytes = 1024;
/// The first version in which an initializer need not be listed as an input.
constexpr int64_t kIrWithPureConstants = 4;
constexpr int64_t kIntegerAttribute = 2;

std::string numbered_name(size_t number, std::string_view name, char role = 'p') {
  return fmt::format("{}{}_{}", role, number, name);
}

Message make_cast(std::string_view input, std::string_view output, DType dtype) {
  Message to;
  to.add(AttributeTag::Name, "to").add(AttributeTag::Int, code_of(dtype));
  return make_node("Cast", {input}, output)
      .add(NodeTag::Attribute, to.add(AttributeTag::Type, kIntegerAttribute));
}

bool describes(const ValueInfoProto& info, const Tensor& tensor) {
  const auto fits = [](const Dimension& dimension, int64_t size) {
    return dimension.size < 0 || dimension.size == size;
  };
  return !info.is_nested() && info.dtype == tensor.dtype() &&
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
                  .rename_result = [this](std::string_view name) { return renamed('p', name); },
                  .rename_node = [this](std::string_view name) { return node_name(name); },
                  .strip = style.anonymous,
                  // A reference that quantised a perturbed value would magnify the perturbation.
                  .full_precision = !cut.perturbed.empty()} {
    for (const ValueId id : cut.perturbed)
      perturbed_.insert(name_of(id));
  }

  void write() {
    for (const ValueId id : cut_.inputs)
      write_input(id);
    for (const ValueId id : cut_.perturbed) {
      const Tensor& value = cut_.values->at(id);
      const DType dtype = perturbation_dtype(value.dtype());
      program_.inputs.push_back(renamed('d', name_of(id)));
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

  /// Hands out "v0", "v1" and so on for the letter 'v', the same for the same name.
  std::string pseudonym(char letter, std::string_view name) {
    auto& numbers = pseudonyms_[letter];
    const size_t number = numbers.try_emplace(std::string(name), numbers.size()).first->second;
    return fmt::format("{}{}", letter, number);
  }

  /// The role is 'p' for the plain value, 'd' for its perturbation and 'n' for their sum. A 16-bit
  /// value also has 'w' and 's': itself and the sum, as float32.
  std::string renamed(char role, std::string_view name) {
    if (style_.anonymous)
      return pseudonym('v', name);
    return style_.number ? numbered_name(*style_.number, name, role) : std::string(name);
  }
  std::string as_read(std::string_view name) {
    return renamed(perturbed_.contains(name) ? 'n' : 'p', name);
  }
  std::string node_name(std::string_view name) {
    std::string unique = style_.anonymous ? pseudonym('n', name) : renamed('p', name);
    if (model_.has_duplicate_node_names && !node_names_.insert(unique).second)
      unique += fmt::format("#{}", ++duplicates_);
    return unique;
  }

  std::vector<Dimension> declared_shape(ValueId id) {
    std::vector<Dimension> shape = pinned(cut_.values->at(id).shape());
    if (!cut_.dynamic || !cut_.dynamic->contains(id))
      return shape;
    for (size_t axis = 0; const std::string& symbol : cut_.dynamic->at(id)) {
      if (!symbol.empty())
        shape[axis] = {.symbol = style_.anonymous ? pseudonym('d', symbol) : symbol};
      ++axis;
    }
    return shape;
  }

  /// Requires an input or output of the model, which every nested value is.
  Message as_declared(ValueId id, std::string_view name) const {
    const ValueSource& source = model_.sources[id];
    Message info = Message().add(ValueInfoTag::Name, name);
    const std::string_view type =
        bytes_field((source.input ? source.input : source.output)->bytes, ValueInfoTag::Type);
    return type.empty() ? info : info.add(ValueInfoTag::Type, type);
  }

  void write_input(ValueId id) {
    program_.inputs.push_back(renamed('p', name_of(id)));
    if (cut_.is_untouched)
      graph_.add(GraphTag::Input, model_.sources[id].input->bytes);
    else if (cut_.values->at(id).is_nested())
      graph_.add(GraphTag::Input, as_declared(id, program_.inputs.back()));
    else
      graph_.add(GraphTag::Input, make_value_info(program_.inputs.back(),
                                                  cut_.values->at(id).dtype(), declared_shape(id)));
  }

  void write_constant(ValueId id) {
    const ValueSource& source = model_.sources[id];
    const Tensor *tensor = cut_.values->find(id), *original = model_.constants.find(id);
    const bool is_small =
        !tensor || tensor->byte_size() <= kInlineBytes || tensor->dtype() == DType::String;
    const bool is_original = !tensor || (original && original->data() == tensor->data() &&
                                         original->shape() == tensor->shape());
    const std::string name = renamed('p', name_of(id));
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
        graph_.add(GraphTag::Initializer,
                   make_external_tensor_proto(name, *tensor, *style_.weights));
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
    const std::string plain = renamed('p', name), perturbation = renamed('d', name),
                      result = renamed('n', name);
    if (bit_width(dtype) >= 32) {
      graph_.add(GraphTag::Node, make_node("Add", {plain, perturbation}, result));
      return;
    }
    // Not every runtime can add 16-bit floats.
    const std::string wide = renamed('w', name), sum = renamed('s', name);
    graph_.add(GraphTag::Node, make_cast(plain, wide, DType::Float32));
    graph_.add(GraphTag::Node, make_node("Add", {wide, perturbation}, sum));
    graph_.add(GraphTag::Node, make_cast(sum, result, dtype));
  }

  void write_node(NodeId id) {
    graph_.add(GraphTag::Node, rewriter_.node(model_.proto_of(id).bytes));
    for (const ValueId output : model_.graph.node(id).outputs) {
      write_perturbation(output);
      // Optimisers decide by the shapes that they are told, so those that the model declares are
      // kept.
      const ValueInfoProto* info = model_.sources[output].info;
      const Tensor* tensor = cut_.values->find(output);
      if (info && tensor && describes(*info, *tensor) && !outputs_.contains(output))
        graph_.add(GraphTag::ValueInfo,
                   make_value_info(as_read(info->name), tensor->dtype(), declared_shape(output)));
    }
  }

  /// Optimisers rely on the sizes that the model declares, so those are kept. The others are left
  /// open, so that a wrong one is computed and not refused.
  std::vector<Dimension> result_shape(ValueId id) const {
    const ValueSource& source = model_.sources[id];
    const ValueInfoProto* info = source.output ? source.output : source.info;
    const Tensor& tensor = cut_.values->at(id);
    std::vector<Dimension> shape(tensor.rank());
    if (info && info->shape && describes(*info, tensor))
      for (size_t axis = 0; axis < shape.size(); ++axis)
        shape[axis].size = (*info->shape)[axis].size;
    return shape;
  }

  void write_output(ValueId id) {
    const std::string& name = program_.outputs.emplace_back(as_read(name_of(id)));
    const Tensor* tensor = cut_.values->find(id);
    if (const ValueInfoProto* declared = model_.sources[id].output; declared && cut_.is_untouched)
      graph_.add(GraphTag::Output, declared->bytes);
    else if (tensor && tensor->is_nested())
      graph_.add(GraphTag::Output, as_declared(id, name));
    else if (tensor)
      graph_.add(GraphTag::Output, make_value_info(name, tensor->dtype(), result_shape(id)));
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
  std::map<char, std::map<std::string, size_t>> pseudonyms_;
};

Functions functions_called(const Imported& model, const std::vector<NodeId>& nodes) {
  EffectFinder effects(model.proto);
  Functions called;
  for (const NodeId id : nodes)
    if (model.graph.node(id).has_body)
      called.merge(effects.of_node(model.proto_of(id)).functions);
  return called;
}

/// Fields keep the order of their numbers, as protobuf's own writers do. OpenVINO knows a model by
/// its first few, and refuses one in which opsets come twice before the graph.
Message before_graph(const Imported& model) {
  return Message().add(ModelTag::IrVersion, model.proto.ir_version);
}

Message after_graph(const Imported& model, const Functions& functions, const Views& opsets,
                    const Views& metadata, bool anonymous) {
  Message message;
  std::set<std::string_view> domains;
  for (const Views* group : {&opsets, &model.proto.opsets})
    for (const std::string_view opset : *group)
      if (domains.insert(opset_domain(opset)).second)
        message.add(ModelTag::Opset, opset);
  for (const std::string_view entry : metadata)
    message.add(ModelTag::Metadata, entry);
  const Rewriter rewriter{.tensors = model.tensors, .strip = anonymous};
  for (const FunctionProto* function : functions)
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
  std::vector<NodeId> nodes;
  NamedTensors appendix;
  for (size_t number = 0; const Cut& cut : cuts) {
    const bool is_numbered = cuts.size() > 1 || !cut.perturbed.empty();
    const CutWriter::Style style{is_numbered ? std::optional(number) : std::nullopt, anonymous,
                                 weights, &appendix};
    CutWriter(model, cut, style, graph, program).write();
    append(nodes, cut.nodes);
    ++number;
  }
  const Views metadata = cuts.front().is_untouched ? model.proto.metadata : Views();
  FileWriter file(path);
  file.write(before_graph(model).encoded());
  write_graph(file, graph, appendix);
  file.write(after_graph(model, functions_called(model, nodes), {}, metadata, anonymous).encoded());
  return program;
}

Program write_splice(std::array<const Imported*, 2> models, const Splice& splice,
                     const fs::path& path, TensorFile& weights) {
  std::array<std::unordered_map<ValueId, const Splice::Link*>, 2> links;
  for (const Splice::Link& link : splice.links)
    for (const size_t side : {0, 1})
      links[side].emplace(link.values[side], &link);
  std::array<std::unordered_set<ValueId>, 2> written_values;
  std::array<std::set<NodeId>, 2> written_nodes;
  Program program{.file = path, .attachments = {weights.path()}};
  Message graph = Message().add(GraphTag::Name, "spliced");

  const auto name_of = [&](size_t side, ValueId id) {
    return numbered_name(side, models[side]->graph.value(id).name);
  };
  const auto declare = [&](uint32_t tag, ValueId id, Strings& names) {
    const Splice::Link& link = *links[0].at(id);
    names.push_back(name_of(0, id));
    graph.add(tag,
              make_value_info(names.back(), link.dtypes[0], std::vector<Dimension>(link.rank)));
  };
  const auto write = [&](size_t side, std::vector<ValueId> constants, NodeSet nodes) {
    Cut cut{{std::move(nodes), SharedValues(SharedValues(), &models[side]->constants)}};
    cut.constants = std::move(constants);
    CutWriter(*models[side], cut, {.number = side, .weights = &weights}, graph, program).write();
  };
  // A value that this side has not computed is a constant, or is cast from the other side.
  const auto provide = [&](size_t side, ValueId id) {
    if (!written_values[side].insert(id).second)
      return;
    if (models[side]->graph.value(id).is_constant)
      return write(side, {id}, {});
    const Splice::Link& link = *links[side].at(id);
    graph.add(GraphTag::Node, make_cast(name_of(1 - side, link.values[1 - side]), name_of(side, id),
                                        link.dtypes[side]));
  };

  for (const Input& input : models[0]->graph.inputs()) {
    written_values[0].insert(input.value);
    declare(GraphTag::Input, input.value, program.inputs);
  }
  for (const auto& [side, nodes] : splice.segments)
    for (const NodeId id : nodes) {
      if (!written_nodes[side].insert(id).second)
        continue;
      const Node& node = models[side]->graph.node(id);
      for (const Operand& operand : node.inputs)
        provide(side, operand.value);
      write(side, {}, {id});
      written_values[side].insert(node.outputs.begin(), node.outputs.end());
    }
  for (const ValueId output : models[0]->graph.outputs()) {
    provide(0, output);
    declare(GraphTag::Output, output, program.outputs);
  }
  Views opsets = models[0]->proto.opsets;
  append(opsets, models[1]->proto.opsets);
  const Functions called =
      functions_called(*models[0], {written_nodes[0].begin(), written_nodes[0].end()});
  write_file(path, wrap_graph(*models[0], graph, called, opsets).encoded());
  return program;
}

Message wrap_graph(const Imported& model, const Message& graph, const Functions& functions,
                   const Views& opsets) {
  return before_graph(model)
      .add(ModelTag::Graph, graph)
      .append(after_graph(model, functions, opsets, {}, /*anonymous=*/false).encoded());
}

std::vector<Dimension> pinned(const Shape& shape) {
  std::vector<Dimension> dimensions;
  dimensions.reserve(shape.size());
  for (const int64_t size : shape)
    dimensions.push_back({size});
  return dimensions;
}

} // namespace culpa::onnx
