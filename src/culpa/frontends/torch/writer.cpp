#include "culpa/frontends/torch/pytorch.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <unordered_set>

#include <fmt/format.h>

#include "culpa/numerics/perturbation.h"
#include "culpa/support/append.h"

namespace culpa::pytorch {
namespace {

constexpr std::string_view kHeader = R"(import operator
from pathlib import Path

import numpy as np
import torch

aten = torch.ops.aten
DEVICE = {device}


def constant(offset, size, dtype, shape, strides):
    data = np.memmap(Path(__file__).with_name({weights}), np.uint8, "c", offset, size)
    return torch.frombuffer(data, dtype=dtype).as_strided(shape, strides).to(DEVICE)
)";

/// Keeps the layout, which later views depend on.
constexpr std::string_view kPerturbation = R"(def perturbed(value, perturbation):
    return torch.empty_like(value).copy_(value + perturbation))";

std::string constant_source(const Tensor& tensor, TensorFile& weights) {
  const std::string dtype = fmt::format("torch.{}", name_of(tensor.dtype()));
  if (tensor.size() == 0)
    return fmt::format("torch.empty([{}], dtype={}, device=DEVICE)",
                       fmt::join(tensor.shape(), ", "), dtype);
  return fmt::format("constant({}, {}, {}, [{}], [{}])", weights.add(tensor),
                     span_of(tensor).size(), dtype, fmt::join(tensor.shape(), ", "),
                     fmt::join(tensor.strides(), ", "));
}

/// The parts of a program, to which each cut adds.
struct Source {
  Strings definitions, members, statements, dynamic;
  Program program;
  /// What `forward` returns for each output.
  Strings results;

  void define(std::string_view definition) {
    if (std::ranges::count(definitions, definition) == 0)
      definitions.emplace_back(definition);
  }
};

class CutWriter {
public:
  CutWriter(const Trace& trace, const Graph& graph, const Cut& cut, std::string prefix,
            bool anonymous, Source& source)
      : trace_(trace), graph_(graph), cut_(cut), prefix_(std::move(prefix)), anonymous_(anonymous),
        source_(source), perturbed_(cut.perturbed.begin(), cut.perturbed.end()),
        outputs_(cut.outputs.begin(), cut.outputs.end()) {
    for (const NodeId id : cut.nodes)
      for (const size_t position : trace.calls[id].writes)
        last_write_[storage_of(graph.node(id).inputs[position].value)] = id;
  }

  void write(TensorFile& weights) {
    for (const ValueId id : cut_.inputs)
      add_input(name_of(id), cut_.values->at(id), dynamic_axes(id));
    for (const ValueId id : cut_.perturbed) {
      const Tensor& value = cut_.values->at(id);
      const DType dtype = perturbation_dtype(value.dtype());
      add_input(name_of(id) + "_perturb", Tensor(dtype, value.shape()), "[]");
    }
    for (const ValueId id : cut_.constants)
      add_constant(id, weights);
    for (const std::vector<ValueId>* group : {&cut_.inputs, &cut_.constants})
      for (const ValueId id : *group)
        follow_definition(id, std::nullopt);
    for (const NodeId id : cut_.nodes)
      add_node(id);
    for (const ValueId id : cut_.outputs) {
      source_.program.outputs.push_back(name_of(id));
      source_.results.push_back(name_of(id) + (copied_.contains(id) ? "_then" : ""));
    }
  }

private:
  size_t storage_of(ValueId id) const { return trace_.variables[id].storage; }

  std::string name_of(ValueId id) {
    if (!anonymous_)
      return prefix_ + graph_.value(id).name;
    return fmt::format("v{}", pseudonyms_.try_emplace(id, pseudonyms_.size()).first->second);
  }

  std::string dynamic_axes(ValueId id) const {
    std::vector<size_t> axes;
    if (cut_.is_untouched) {
      const Input& input = *std::ranges::find(graph_.inputs(), id, &Input::value);
      for (size_t axis = 0; axis < input.shape->size(); ++axis)
        if ((*input.shape)[axis].size < 0)
          axes.push_back(axis);
    } else if (cut_.dynamic && cut_.dynamic->contains(id)) {
      for (size_t axis = 0; axis < cut_.dynamic->at(id).size(); ++axis)
        if (!cut_.dynamic->at(id)[axis].empty())
          axes.push_back(axis);
    }
    return fmt::format("[{}]", fmt::join(axes, ", "));
  }

  void add_input(std::string name, Tensor example, std::string axes) {
    source_.program.inputs.push_back(std::move(name));
    source_.program.examples.push_back(std::move(example));
    source_.dynamic.push_back(std::move(axes));
  }

  void add_constant(ValueId id, TensorFile& weights) {
    std::string name = name_of(id), value = constant_source(cut_.values->at(id), weights);
    const Holder holder = trace_.variables[id].holder;
    if (holder == Holder::Parameter)
      value = fmt::format("torch.nn.Parameter({}, False)", value);
    // The underscore keeps it clear of the methods of a module, such as `to`.
    source_.members.push_back(holder == Holder::Buffer
                                  ? fmt::format("self.register_buffer(\"_{}\", {})", name, value)
                                  : fmt::format("self._{} = {}", name, value));
    // The next call must find it unchanged.
    source_.statements.push_back(fmt::format(
        "{0} = self._{0}{1}", name, last_write_.contains(storage_of(id)) ? ".clone()" : ""));
  }

  void add_node(NodeId id) {
    const Node& node = graph_.node(id);
    const Call& call = trace_.calls[id];
    for (const std::string& definition : call.definitions)
      source_.define(definition);
    if (!anonymous_ && prefix_.empty() && !node.source.empty())
      source_.statements.push_back("# " + printable(node.source));
    append(source_.statements, split(substitute(call.code, node), '\n'));
    for (const ValueId output : node.outputs)
      follow_definition(output, id);
  }

  /// Puts the names of the node's operands and results in place of "$i0", "$o0" and so on.
  std::string substitute(std::string_view code, const Node& node) {
    std::string text;
    for (size_t at = code.find('$'); at != std::string_view::npos; at = code.find('$')) {
      text += code.substr(0, at);
      const char role = code[at + 1];
      code.remove_prefix(at + 2);
      size_t position = 0;
      if (role != '$')
        code.remove_prefix(std::from_chars(code.begin(), code.end(), position).ptr - code.begin());
      text += role == '$' ? "$"
                          : name_of(role == 'i' ? node.inputs.at(position).value
                                                : node.outputs.at(position));
    }
    return text += code;
  }

  /// Perturbs a value that has just been defined, and copies an output that a later node
  /// overwrites.
  void follow_definition(ValueId id, std::optional<NodeId> producer) {
    const auto write = last_write_.find(storage_of(id));
    const bool is_written = write != last_write_.end();
    if (perturbed_.contains(id)) {
      source_.define(kPerturbation);
      source_.statements.push_back(
          is_written ? fmt::format("{0}.copy_({0} + {0}_perturb)", name_of(id))
                     : fmt::format("{0} = perturbed({0}, {0}_perturb)", name_of(id)));
    }
    if (is_written && outputs_.contains(id) && (!producer || write->second > *producer)) {
      source_.statements.push_back(fmt::format("{0}_then = {0}.clone()", name_of(id)));
      copied_.insert(id);
    }
  }

  const Trace& trace_;
  const Graph& graph_;
  const Cut& cut_;
  std::string prefix_;
  bool anonymous_;
  Source& source_;
  std::unordered_set<ValueId> perturbed_, outputs_, copied_;
  /// For each storage that the cut writes to, the last node that does.
  std::unordered_map<size_t, NodeId> last_write_;
  std::unordered_map<ValueId, size_t> pseudonyms_;
};

std::string indented(const Strings& lines) {
  std::string text;
  for (const std::string& line : lines)
    text += fmt::format("        {}\n", line);
  return text;
}

} // namespace

Program write_program(const Trace& trace, const Graph& graph, std::span<const Cut> cuts,
                      const fs::path& path, TensorFile& weights, bool anonymous) {
  Source source{.program = {path}};
  for (size_t number = 0; const Cut& cut : cuts)
    CutWriter(trace, graph, cut, cuts.size() > 1 ? fmt::format("p{}_", number++) : "", anonymous,
              source)
        .write(weights);

  std::string text =
      fmt::format(kHeader, fmt::arg("device", python_string(trace.device)),
                  fmt::arg("weights", python_string(weights.path().filename().string())));
  for (const std::string& definition : source.definitions)
    text += fmt::format("\n\n{}\n", definition);
  text += fmt::format("\n\nDYNAMIC = [{}]\n", join(source.dynamic));
  if (cuts.front().is_untouched && !trace.whole_source.empty()) {
    text += trace.whole_source;
  } else {
    Strings parameters = source.program.inputs;
    parameters.insert(parameters.begin(), "self");
    text += fmt::format("\n\nclass Model(torch.nn.Module):\n"
                        "    def __init__(self):\n        super().__init__()\n{}\n"
                        "    def forward({}):\n{}        return ({}{})\n",
                        indented(source.members), join(parameters), indented(source.statements),
                        join(source.results), source.results.size() == 1 ? "," : "");
  }
  write_file(path, text);
  source.program.attachments = {weights.path()};
  return std::move(source.program);
}

} // namespace culpa::pytorch
