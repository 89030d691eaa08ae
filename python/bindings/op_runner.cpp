#include "culpa/watch/op_runner.h"

#include <fmt/core.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "convert.h"
#include "culpa/backend/workers.h"
#include "culpa/reproducer/records.h"
#include "tensor.h"
#include "watch.h"

namespace culpa {
namespace {

/// A batch of ops takes far longer to compile than any of them takes to run.
constexpr double kBatchCompileSeconds = 600;

/// An `OpRunner` that owns its workers.
struct OwningOpRunner {
  OwningOpRunner(const Spec& target, const std::string& python, bool cache, double timeout)
      : workers(cancellation, python),
        ops(Runner(workers.open(target, "torch"), Runner::Role::Target,
                   {kBatchCompileSeconds + timeout, timeout}),
            cache ? cache_folder() : fs::path()) {}

  Cancellation cancellation;
  Workers workers;
  OpRunner ops;
};

void describe_to(const OwningOpRunner& self, Watch& watch, std::string program,
                 const std::pair<std::string, std::string>& reference) {
  const BackendInfo& target = self.ops.info();
  watch.recorder().describe({.program = std::move(program),
                             .unit = "op",
                             .target = record(target),
                             .reference = {reference.first, reference.second, reference.first},
                             .backend = target,
                             .python = own_python()});
}

OpRunner::Op read_op(nb::handle op) {
  return {field<std::string>(op, "program"), to_tensors(op.attr("inputs"))};
}

size_t prepare_ops(OwningOpRunner& self, const nb::list& sources) {
  std::vector<OpRunner::Op> ops;
  for (const nb::handle op : sources)
    ops.push_back(read_op(op));
  const nb::gil_scoped_release release;
  return self.ops.prepare(ops);
}

/// The results, or else why there are none.
nb::object run_op(OwningOpRunner& self, nb::handle source) {
  const OpRunner::Op op = read_op(source);
  Results results;
  try {
    const nb::gil_scoped_release release;
    results = self.ops.run(op);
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
  nb::class_<OwningOpRunner>(module, "OpRunner")
      .def(
          "__init__",
          [](OwningOpRunner* self, const std::string& target, const Options& options,
             const std::string& python, bool cache, double timeout) {
            new (self) OwningOpRunner(Spec::parse(target).with(options), python, cache, timeout);
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("describe_to", describe_to)
      .def_prop_ro("precision",
                   [](OwningOpRunner& self) { return record(self.ops.info()).precision; })
      .def("is_better_batched",
           [](OwningOpRunner& self, nb::handle op) {
             return self.ops.is_better_batched(read_op(op));
           })
      .def("prepare", prepare_ops)
      .def("run", run_op);
}

} // namespace culpa
