#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "convert.h"
#include "culpa/frontends/torch/pytorch.h"
#include "culpa/support/error.h"
#include "hunt.h"
#include "open_ops.h"
#include "tensor.h"
#include "watch.h"

namespace culpa {
namespace {

pytorch::Trace::Variable read_variable(nb::handle variable) {
  const auto holder = field<std::string>(variable, "holder");
  const nb::object constant = variable.attr("constant");
  return {field<std::string>(variable, "name"), field<size_t>(variable, "storage"),
          constant.is_none() ? std::nullopt : std::optional(to_tensor(constant)),
          holder == "parameter"   ? pytorch::Holder::Parameter
          : holder == "attribute" ? pytorch::Holder::Attribute
                                  : pytorch::Holder::Buffer};
}

Node read_node(nb::handle call, size_t position) {
  Node node{.name = field<std::string>(call, "name"),
            .op = field<std::string>(call, "op"),
            .attributes = field<std::string>(call, "attributes"),
            .source = field<std::string>(call, "source"),
            .outputs = field<std::vector<ValueId>>(call, "results"),
            .arithmetic = static_cast<Arithmetic>(field<int>(call, "arithmetic")),
            .is_random = field<bool>(call, "is_random"),
            .position = position,
            .latitude = read_latitude(call.attr("latitude")),
            .module = field<std::string>(call, "module")};
  for (const ValueId operand : field<std::vector<ValueId>>(call, "operands"))
    node.inputs.push_back({operand});
  return node;
}

Input read_input(nb::handle input) {
  const auto dtype = field<std::string>(input, "dtype");
  if (!dtype_named(dtype))
    throw Error("the model takes a tensor of torch.{}; expected a format that culpa knows", dtype);
  std::vector<Dimension> shape;
  for (const nb::handle axis : input.attr("shape"))
    shape.push_back(nb::isinstance<nb::str>(axis) ? Dimension{.symbol = nb::cast<std::string>(axis)}
                                                  : Dimension{nb::cast<int64_t>(axis)});
  return {field<ValueId>(input, "variable"), *dtype_named(dtype), std::move(shape)};
}

LoadedModel::Part read_trace(LoadedModel& model, nb::handle source);

pytorch::ControlFlow read_flow(LoadedModel& model, nb::handle call) {
  pytorch::ControlFlow flow{.carried = field<size_t>(call, "carried"),
                            .scanned = field<size_t>(call, "scanned")};
  for (const nb::handle body : call.attr("bodies"))
    flow.bodies.push_back(read_trace(model, body).model);
  if (!flow.bodies.empty())
    flow.op = field<std::string>(call, "op");
  return flow;
}

LoadedModel::Part read_trace(LoadedModel& model, nb::handle source) {
  pytorch::Trace trace{.outputs = field<std::vector<ValueId>>(source, "outputs"),
                       .device = field<std::string>(source, "device"),
                       .whole_source = field<std::string>(source, "whole_source"),
                       .notes = field<Strings>(source, "notes")};
  for (const nb::handle variable : source.attr("variables"))
    trace.variables.push_back(read_variable(variable));
  for (const nb::handle call : source.attr("calls")) {
    trace.nodes.push_back(read_node(call, trace.nodes.size()));
    trace.calls.push_back({field<std::string>(call, "code"),
                           field<std::vector<size_t>>(call, "writes"),
                           field<Strings>(call, "definitions"), read_flow(model, call)});
    model.has_custom_code |= !trace.calls.back().definitions.empty();
  }
  std::optional<Sample> example = Sample();
  for (const nb::handle input : source.attr("inputs")) {
    trace.inputs.push_back(read_input(input));
    if (input.attr("example").is_none())
      example.reset();
    else if (example)
      example->push_back(
          {trace.variables[trace.inputs.back().value].name, to_tensor(input.attr("example"))});
  }
  return {pytorch::make_model(std::move(trace)), std::move(example)};
}

/// `function` takes a request and gives the answer, both as JSON.
std::function<std::string(const std::string&)> answering(nb::object function) {
  return [held = keep_alive(std::move(function))](const std::string& request) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::string>(nb::handle(held.get())(request));
  };
}

/// `function` takes arrays by name, and gives a trace.
decltype(LoadedModel::record_on) recording(nb::object function) {
  return [held = keep_alive(std::move(function))](const Sample& sample) {
    const nb::gil_scoped_acquire gil;
    try {
      nb::dict arrays;
      for (const auto& [name, tensor] : sample)
        arrays[name.c_str()] = to_numpy(tensor);
      LoadedModel unused;
      return read_trace(unused, nb::handle(held.get())(arrays)).model;
    } catch (const nb::python_error& error) {
      throw Error("{}", nb::str(error.value()).c_str());
    }
  };
}

LoadedModel load_torch(nb::handle given, const LoadRequest& request) {
  const nb::gil_scoped_acquire gil;
  try {
    const nb::object captured =
        request.model.empty() && !given.is_none()
            ? given.attr("result")()[request.role == LoadRequest::Role::Reference ? 1 : 0]
            : nb::module_::import_("culpa._hunt")
                  .attr("capture_file")(request.model, request.target, request.gradients,
                                        request.role != LoadRequest::Role::Alone);
    LoadedModel model{.unchecked = field<Strings>(captured, "unchecked")};
    for (const nb::handle trace : captured.attr("traces"))
      model.parts.push_back(read_trace(model, trace));
    if (const nb::object session = captured.attr("own_callable"); !session.is_none())
      model.own_callable = answering(session);
    if (const nb::object record = captured.attr("record_on"); !record.is_none())
      model.record_on = recording(record);
    return model;
  } catch (const nb::python_error& error) {
    throw Error("{}", nb::str(error.value()).c_str());
  }
}

std::function<std::string(const std::string&)> open_local_session(const std::string& module) {
  const nb::gil_scoped_acquire gil;
  return answering(nb::module_::import_("culpa._worker.session").attr("local")(module));
}

} // namespace

Host python_host(nb::handle captured) {
  Host host{.python = field<std::string>(nb::module_::import_("sys"), "executable"),
            .local_sessions = open_local_session,
            .run_script = run_script,
            .intercept = intercept_torch};
  host.frontends.add(pytorch::frontend(std::bind_front(load_torch, captured)));
  return host;
}

} // namespace culpa
