#include "culpa/watch/op_runner.h"

#include <fmt/core.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "convert.h"

#include "culpa/reproducer/records.h"
#include "tensor.h"
#include "watch.h"

namespace culpa {
namespace {

/// A op_runner, and the workers that it needs.
struct Stage {
  Stage(const Spec& target, const std::string& python, bool cache, double timeout)
      : workers(cancellation, python),
        op_runner(workers.open(target, "torch"), cache ? cache_folder() : fs::path(),
                  {kCompileSeconds + timeout, timeout}) {}

  /// A batch of ops takes far longer to compile than any of them takes to run.
  static constexpr double kCompileSeconds = 600;

  Cancellation cancellation;
  Workers workers;
  OpRunner op_runner;
};

OpRunner::Op read_op(nb::handle op) {
  return {field<std::string>(op, "program"), to_tensors(op.attr("inputs"))};
}

void prepare(Stage& stage, const nb::list& sources) {
  std::vector<OpRunner::Op> ops;
  for (const nb::handle op : sources)
    ops.push_back(read_op(op));
  const nb::gil_scoped_release release;
  stage.op_runner.prepare(ops);
}

/// The results, or else why there are none.
nb::object run(Stage& stage, nb::handle source) {
  const OpRunner::Op op = read_op(source);
  Results results;
  try {
    const nb::gil_scoped_release release;
    results = stage.op_runner.run(op);
  } catch (const Fault& fault) {
    return nb::cast(fmt::format("{}: {}", name_of(kind_of(fault, 1)),
                                printable(shorten(split(fault.message, '\n').front(), 300))));
  }
  nb::list arrays;
  for (const std::optional<Tensor>& result : results) {
    if (!result)
      return nb::cast("the target gives a result that is no tensor");
    arrays.append(to_numpy(*result));
  }
  return arrays;
}

} // namespace

void bind_op_runner(nb::module_& module) {
  using Options = std::map<std::string, std::string>;
  nb::class_<Stage>(module, "OpRunner")
      .def(
          "__init__",
          [](Stage* self, const std::string& target, const Options& options,
             const std::string& python, bool cache, double timeout) {
            new (self) Stage(Spec::parse(target).with(options), python, cache, timeout);
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def_prop_ro("spec", [](Stage& stage) { return record(stage.op_runner.info()).spec; })
      .def_prop_ro("version", [](Stage& stage) { return stage.op_runner.info().version; })
      .def_prop_ro("exporter", [](Stage& stage) { return stage.op_runner.info().exporter; })
      .def_prop_ro("precision",
                   [](Stage& stage) { return record(stage.op_runner.info()).precision; })
      .def("is_better_batched",
           [](Stage& stage, nb::handle op) {
             return stage.op_runner.is_better_batched(read_op(op));
           })
      .def("prepare", prepare)
      .def("run", run)
      .def("take_compiles", [](Stage& stage) { return stage.op_runner.take_compiles(); });
}

} // namespace culpa
