// Opens up the nodes that hold other nodes: cond, while_loop and scan.
#include "culpa/frontends/torch/pytorch.h"

#include "culpa/tensor/elements.h"

namespace culpa::pytorch {
namespace {

using Tensors = std::vector<Tensor>;

/// Each iteration costs a compile on both sides. A bug that first shows later is blamed on the node
/// as a whole.
constexpr int64_t kMostIterations = 8;

bool is_set(const Tensor& flag) { return flag.size() == 1 && to_doubles(flag).front() != 0; }

Sample named(const Model& body, std::span<const Tensor> tensors) {
  const Graph& graph = body.graph();
  Sample sample;
  for (size_t k = 0; k < std::min(tensors.size(), graph.inputs().size()); ++k)
    sample.push_back({graph.value(graph.inputs()[k].value).name, tensors[k]});
  return sample;
}

/// Runs a body once, and puts its first results in place of the carried operands.
bool iterate(Body& body, const Tensors& inputs, size_t carried, Tensors& operands,
             const Evaluate& evaluate) {
  body.samples.push_back(named(*body.model, inputs));
  const std::optional<Tensors> results = evaluate(*body.model, body.samples.back());
  if (!results || results->size() < carried)
    return false;
  std::copy_n(results->begin(), carried, operands.begin());
  return true;
}

std::vector<Body> open_loop(const ControlFlow& flow, Tensors operands, const Evaluate& evaluate) {
  Body condition{flow.bodies.at(0)}, body{flow.bodies.at(1)};
  for (int64_t iteration = 0; iteration < kMostIterations; ++iteration) {
    condition.samples.push_back(named(*condition.model, operands));
    const std::optional<Tensors> goes_on = evaluate(*condition.model, condition.samples.back());
    if (!goes_on || goes_on->empty() || !is_set(goes_on->front()) ||
        !iterate(body, Tensors(operands), flow.carried, operands, evaluate))
      break;
  }
  return {condition, body};
}

std::vector<Body> open_scan(const ControlFlow& flow, Tensors operands, const Evaluate& evaluate) {
  Body body{flow.bodies.at(0)};
  const int64_t length = flow.scanned > 0 ? operands.at(flow.carried).shape().at(0) : 0;
  for (int64_t step = 0; step < std::min(length, kMostIterations); ++step) {
    Tensors inputs = operands;
    for (Tensor& each : std::span(inputs).subspan(flow.carried, flow.scanned))
      each = each.slice(0, step, step + 1).reshape({each.shape().begin() + 1, each.shape().end()});
    if (!iterate(body, inputs, flow.carried, operands, evaluate))
      break;
  }
  return {body};
}

} // namespace

std::vector<Body> open_bodies(const ControlFlow& flow, Tensors operands, const Evaluate& evaluate) {
  if (flow.op == "while_loop")
    return open_loop(flow, std::move(operands), evaluate);
  if (flow.op == "scan")
    return open_scan(flow, std::move(operands), evaluate);
  std::vector<Body> branches;
  branches.reserve(flow.bodies.size());
  for (const std::shared_ptr<const Model>& branch : flow.bodies)
    branches.push_back({branch,
                        {named(*branch, std::span(operands).subspan(1))},
                        is_set(operands.front()) == branches.empty()});
  return branches;
}

} // namespace culpa::pytorch
