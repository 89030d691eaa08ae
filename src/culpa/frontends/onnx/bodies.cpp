// Opens up the nodes that hold other nodes: function calls, If, Loop and Scan.
#include <algorithm>

#include "culpa/frontends/onnx/rewrite.h"
#include "culpa/frontends/onnx/writer.h"
#include "culpa/tensor/elements.h"

namespace culpa::onnx {
namespace {

/// Each iteration costs a compile on both sides. A bug that first shows later is blamed on the
/// node as a whole.
constexpr int64_t kMaxIterations = 32;

/// Thrown where a body cannot be run alone, as when it reads a sequence.
struct Unopenable : std::exception {};

bool is_true(const Tensor& flag) { return flag.size() == 1 && to_doubles(flag).front() != 0; }

/// What a body reads from outside.
struct Bindings {
  Sample inputs;
  NamedTensors constants;
};

class BodyOpener {
public:
  BodyOpener(const Imported& model, NodeId node, const Values& values, const Evaluate& evaluate,
             const Load& load)
      : model_(model), node_(model.proto_of(node)), values_(values), evaluate_(evaluate),
        load_(load) {}

  std::vector<Body> open() {
    try {
      if (const FunctionProto* function = model_.proto.function_of(node_))
        open_call(*function);
      else if (node_.is("If"))
        open_branches();
      else if (node_.is("Loop"))
        open_loop(subgraph("body"));
      else if (node_.is("Scan"))
        open_scan(subgraph("body"));
    } catch (const Unopenable&) {
      // The iterations up to here are still worth searching.
      return std::move(bodies_);
    }
    return std::move(bodies_);
  }

private:
  GraphProto subgraph(std::string_view name) const {
    const AttributeProto* attribute = node_.attribute(name);
    if (!attribute || attribute->graphs.empty())
      throw Unopenable();
    return GraphProto(attribute->graphs.front());
  }

  const Tensor& outer(std::string_view name) const {
    const Tensor* tensor = model_.find(name, values_);
    if (!tensor || tensor->is_nested())
      throw Unopenable();
    return *tensor;
  }

  bool has_operand(size_t index) const {
    return index < node_.inputs.size() && !node_.inputs[index].empty();
  }
  const Tensor& operand(size_t index) const {
    return outer(has_operand(index) ? node_.inputs[index] : "");
  }

  void bind(Bindings& bindings, std::string_view inner, std::string_view outer_name) const {
    const Tensor& tensor = outer(outer_name);
    const bool is_constant =
        model_.graph.value(model_.ids.at(outer_name)).known == Known::FromConstants;
    (is_constant ? bindings.constants : bindings.inputs).push_back({std::string(inner), tensor});
  }

  std::shared_ptr<const Model> build(Message graph, const Bindings& bindings,
                                     const std::vector<NodeProto>& nodes,
                                     const Views& opsets = {}) const {
    graph.add(GraphTag::Name, "body");
    for (const auto& [name, tensor] : bindings.inputs)
      graph.add(GraphTag::Input, make_value_info(name, tensor.dtype(), pinned(tensor.shape())));
    for (const auto& [name, tensor] : bindings.constants)
      graph.add(GraphTag::Initializer, make_tensor_proto(name, tensor));
    const Functions called = EffectFinder(model_.proto).of_nodes(nodes).functions;
    return load_(wrap_graph(model_, graph, called, opsets).encoded());
  }

  void open_call(const FunctionProto& function) {
    Bindings bindings;
    std::set<std::string_view> omitted;
    for (size_t k = 0; k < function.inputs.size(); ++k) {
      if (has_operand(k))
        bind(bindings, function.inputs[k], node_.inputs[k]);
      else
        omitted.insert(function.inputs[k]);
    }
    Rewriter rewriter{model_.tensors};
    rewriter.rename_value = [&](std::string_view name) {
      return std::string(omitted.contains(name) ? "" : name);
    };
    rewriter.resolve = [&](std::string_view name) {
      const auto fallback = std::ranges::find(function.defaults, name, &AttributeProto::name);
      const AttributeProto* given = node_.attribute(name);
      return given || fallback == function.defaults.end() ? given : &*fallback;
    };
    Message graph;
    for (const NodeProto& node : function.nodes)
      graph.add(GraphTag::Node, rewriter.node(node.bytes));
    for (size_t k = 0; k < std::min(function.outputs.size(), node_.outputs.size()); ++k)
      if (const Tensor* result = model_.find(node_.outputs[k], values_);
          result && !result->is_nested())
        graph.add(GraphTag::Output, make_value_info(function.outputs[k], result->dtype(),
                                                    std::vector<Dimension>(result->rank())));
    bodies_.push_back({build(graph, bindings, function.nodes, function.opsets), {bindings.inputs}});
  }

  /// Records one run of a subgraph. Runs with the same shapes share a model.
  void add_run(const GraphProto& body, const std::vector<Tensor>& arguments, bool may_share) {
    if (arguments.size() != body.inputs.size())
      throw Unopenable();
    Bindings bindings;
    for (size_t k = 0; k < arguments.size(); ++k)
      bindings.inputs.push_back({std::string(body.inputs[k].name), arguments[k]});
    std::set<std::string_view> captured;
    for (const Read& read : EffectFinder(model_.proto).of_subgraph(body).reads)
      if (captured.insert(read.name).second)
        bind(bindings, read.name, read.name);

    const auto shape = [](const NamedTensor& input) { return input.tensor.shape(); };
    if (!may_share || bodies_.empty() ||
        !std::ranges::equal(bodies_.back().samples.front(), bindings.inputs, {}, shape, shape))
      bodies_.push_back({build(contents(body), bindings, body.nodes)});
    bodies_.back().samples.push_back(std::move(bindings.inputs));
  }

  Message contents(const GraphProto& body) const {
    const Rewriter rewriter{model_.tensors};
    Message graph;
    for (const NodeProto& node : body.nodes)
      graph.add(GraphTag::Node, rewriter.node(node.bytes));
    for (const std::string_view tensor : body.initializers)
      graph.add(GraphTag::Initializer, rewriter.tensor(tensor));
    for (const std::string_view tensor : body.sparse_initializers)
      graph.add(GraphTag::SparseInitializer, rewriter.sparse_tensor(tensor));
    for (const ValueInfoProto& info : body.value_infos)
      graph.add(GraphTag::ValueInfo, info.bytes);
    for (const ValueInfoProto& output : body.outputs)
      graph.add(GraphTag::Output, output.bytes);
    return graph;
  }

  /// Runs an iteration, and returns its first `carried` results.
  std::vector<Tensor> iterate(const GraphProto& body, const std::vector<Tensor>& arguments,
                              size_t carried) {
    add_run(body, arguments, /*may_share=*/true);
    auto results = evaluate_(*bodies_.back().model, bodies_.back().samples.back());
    if (!results || results->size() < carried)
      throw Unopenable();
    results->resize(carried);
    return std::move(*results);
  }

  void open_branches() {
    const bool condition = is_true(operand(0));
    for (const bool branch : {condition, !condition})
      add_run(subgraph(branch ? "then_branch" : "else_branch"), {}, /*may_share=*/false);
    bodies_.back().did_run = false;
  }

  void open_loop(const GraphProto& body) {
    const bool has_count = has_operand(0) && operand(0).size() == 1;
    const int64_t count = has_count ? to_integers(operand(0)).front() : kMaxIterations;
    // The condition, then the values carried round the loop.
    std::vector<Tensor> state = {has_operand(1) ? operand(1) : make_tensor(DType::Bool, {}, {1})};
    for (size_t k = 2; k < node_.inputs.size(); ++k)
      state.push_back(operand(k));
    for (int64_t step = 0; step < std::min(count, kMaxIterations) && is_true(state[0]); ++step) {
      state.insert(state.begin(), make_tensor(DType::Int64, {}, {static_cast<double>(step)}));
      state = iterate(body, state, state.size() - 1);
    }
  }

  /// What scanned input `index` gives at `step`, or nothing past its end.
  std::optional<Tensor> scan_slice(const Tensor& scanned, size_t index, int64_t step) const {
    const int64_t signed_axis = node_.integer("scan_input_axes", 0, index);
    const size_t axis = signed_axis < 0 ? signed_axis + scanned.rank() : signed_axis;
    if (axis >= scanned.rank() || step >= scanned.shape()[axis])
      return std::nullopt;
    Shape shape = scanned.shape();
    const bool is_reversed = node_.integer("scan_input_directions", 0, index) != 0;
    const int64_t at = is_reversed ? shape[axis] - 1 - step : step;
    shape.erase(shape.begin() + axis);
    return scanned.slice(axis, at, at + 1).reshape(shape);
  }

  void open_scan(const GraphProto& body) {
    const size_t scanned = node_.integer("num_scan_inputs", 0);
    if (scanned > node_.inputs.size())
      throw Unopenable();
    const size_t carried = node_.inputs.size() - scanned;
    std::vector<Tensor> arguments;
    arguments.reserve(node_.inputs.size());
    for (size_t k = 0; k < carried; ++k)
      arguments.push_back(operand(k));
    for (int64_t step = 0; step < kMaxIterations; ++step) {
      for (size_t k = 0; k < scanned; ++k) {
        const std::optional<Tensor> slice = scan_slice(operand(carried + k), k, step);
        if (!slice)
          return;
        arguments.push_back(*slice);
      }
      arguments = iterate(body, arguments, carried);
    }
  }

  const Imported& model_;
  const NodeProto& node_;
  const Values& values_;
  const Evaluate& evaluate_;
  const Load& load_;
  std::vector<Body> bodies_;
};

} // namespace

std::vector<Body> open_bodies(const Imported& model, NodeId node, const Values& values,
                              const Evaluate& evaluate, const Load& load) {
  return BodyOpener(model, node, values, evaluate, load).open();
}

} // namespace culpa::onnx
