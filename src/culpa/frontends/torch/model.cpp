#include "culpa/frontends/torch/pytorch.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"
#include "culpa/support/hash.h"
#include "culpa/support/scratch.h"

namespace culpa::pytorch {
namespace {

class TorchModel final : public Model {
public:
  TorchModel(Trace trace, std::shared_ptr<Scratch> scratch)
      : trace_(std::move(trace)), scratch_(std::move(scratch)),
        weights_(scratch_->new_path(".weights")) {
    version_writes(trace_);
    // A call's definitions, such as the function of a subgraph, are not among its attributes.
    for (size_t id = 0; id < trace_.nodes.size(); ++id) {
      trace_.nodes[id].holds_data = !trace_.calls[id].definitions.empty();
      trace_.nodes[id].has_body = !trace_.calls[id].flow.bodies.empty();
    }
    std::vector<Value> values;
    for (const Trace::Variable& variable : trace_.variables) {
      if (variable.constant)
        constants_.set(values.size(), *variable.constant);
      values.push_back({variable.name, variable.constant.has_value()});
    }
    graph_ = Graph(trace_.nodes, std::move(values), trace_.inputs, trace_.outputs);
  }

  std::string format() const override { return "torch"; }
  const Graph& graph() const override { return graph_; }
  const Values& constants() const override { return constants_; }
  Strings notes() const override { return trace_.notes; }

  std::string fingerprint() const override {
    Hash hash;
    for (size_t id = 0; id < trace_.nodes.size(); ++id) {
      hash.add(trace_.calls[id].code).add(join(trace_.calls[id].definitions));
      for (const Operand& operand : trace_.nodes[id].inputs)
        hash.add(operand.value);
    }
    for (const Trace::Variable& variable : trace_.variables)
      if (variable.constant)
        hash.add(describe(*variable.constant)).add(span_of(*variable.constant));
    return hash.add(trace_.device).hex();
  }

  Program assemble(std::span<const Cut> cuts, WriteOptions options) const override {
    return temporary(write_program(trace_, graph_, cuts, scratch_->new_path(".py"), weights_,
                                   options.anonymous));
  }

  Program save(const Cut& cut, const fs::path& folder, bool anonymous) const override {
    TensorFile weights(folder / "model.weights");
    return write_program(trace_, graph_, {&cut, 1}, folder / "model.py", weights, anonymous);
  }

  /// It also looks up every op, and so shows whether custom ones have reached a back end.
  Body control() const override {
    const Tensor zeros(DType::Float32, {1, 2});
    Trace trace{
        .variables = {{"x", 0}, {"y", 1}},
        .nodes = {{.name = "y", .op = "aten.clone.default", .inputs = {{0}}, .outputs = {1}}},
        .calls = {{"$o0 = aten.clone.default($i0)"}},
        .inputs = {{0, zeros.dtype(), std::vector<Dimension>{{1}, {2}}}},
        .outputs = {1},
        .device = trace_.device};
    for (const Call& call : trace_.calls)
      append(trace.calls.front().definitions, call.definitions);
    return {std::make_shared<const TorchModel>(std::move(trace), scratch_), {{{"x", zeros}}}};
  }

  std::vector<Body> open(NodeId id, const Values& values, const Evaluate& evaluate) const override {
    std::vector<Tensor> operands;
    for (const Operand& operand : graph_.node(id).inputs) {
      const Tensor* tensor = values.find(operand.value);
      if (!tensor)
        return {};
      operands.push_back(*tensor);
    }
    return open_bodies(trace_.calls[id].flow, std::move(operands), evaluate);
  }

private:
  Trace trace_;
  std::shared_ptr<Scratch> scratch_;
  mutable TensorFile weights_;
  Graph graph_;
  Values constants_;
};

bool names_a_module(std::string_view name) {
  return name.ends_with(".pt2") || name.ends_with(".py") || contains(name, ".py:");
}

LoadedModel refuse_without_python(const LoadRequest& request) {
  throw Error("{} is a PyTorch model, which this build cannot read; expected an ONNX model, or the "
              "culpa command of the Python package",
              request.model);
}

} // namespace

std::shared_ptr<const Model> make_model(Trace trace) {
  return std::make_shared<const TorchModel>(std::move(trace), std::make_shared<Scratch>());
}

Frontend frontend(Frontend::Loader tracer) {
  return {.format = "torch",
          .title = "PyTorch",
          .recognises = names_a_module,
          .load = tracer ? std::move(tracer) : refuse_without_python,
          .gradient_targets = {"inductor"}};
}

} // namespace culpa::pytorch
