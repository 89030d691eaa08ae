#include "watch.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "convert.h"
#include "culpa/commands/settings.h"
#include "culpa/finding/json.h"
#include "culpa/report/terminal.h"
#include "culpa/support/error.h"
#include "culpa/watch/poison.h"
#include "tensor.h"

namespace culpa {
namespace {

using namespace nb::literals;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;
/// A name or a spec, and a version.
using Side = std::pair<std::string, std::string>;

/// The callbacks borrow `call`, which outlives them.
Call read_call(nb::handle call) {
  const auto precision = field<std::string>(call, "precision");
  Call made{.number = field<size_t>(call, "number"),
            .name = field<std::string>(call, "name"),
            .op = field<std::string>(call, "op"),
            .arguments = field<std::string>(call, "arguments"),
            .source = field<std::string>(call, "source"),
            .inputs = to_tensors(call.attr("inputs")),
            .actual = to_tensors(call.attr("actual")),
            .expected = to_tensors(call.attr("expected")),
            .labels = field<Strings>(call, "labels"),
            .poisoned = field<std::vector<bool>>(call, "poisoned"),
            .eager_values = to_tensors(call.attr("eager_values")),
            .precision = precision.empty() ? DType::Float64 : parse_dtype(precision),
            .seconds = field<double>(call, "seconds")};
  if (const auto crash = field<std::string>(call, "crash"); !crash.empty())
    made.failure = {Kind::Crash, crash};
  if (!call.attr("rerun").is_none())
    made.rerun = [call](std::span<const Tensor> inputs) -> std::optional<std::vector<Tensor>> {
      const nb::gil_scoped_acquire gil;
      try {
        nb::list arrays;
        for (const Tensor& input : inputs)
          arrays.append(to_numpy(input));
        return to_tensors(call.attr("rerun")(arrays));
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_Exception))
          throw;
        return std::nullopt;
      }
    };
  if (!call.attr("save").is_none())
    made.save = [call](const fs::path& folder) {
      const nb::gil_scoped_acquire gil;
      try {
        const nb::object recipe = call.attr("save")(folder);
        return Recipe{field<std::string>(recipe, "format"),
                      Spec::parse(field<std::string>(recipe, "target"))
                          .with(field<std::map<std::string, std::string>>(recipe, "options")),
                      field<std::string>(recipe, "program")};
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_Exception))
          throw;
        throw Error("{}", nb::str(error.value()).c_str());
      }
    };
  return made;
}

/// Does `work` without the GIL. A call whose tensors cannot be read is handed to `refuse`.
template <typename Work, typename Refuse>
auto with_call(nb::handle source, Work work, Refuse refuse) -> decltype(work(Call())) {
  std::optional<Call> call;
  try {
    call = read_call(source);
  } catch (const Error& error) {
    refuse(field<std::string>(source, "name"), fmt::format("it cannot be read: {}", error.what()));
    return {};
  }
  const nb::gil_scoped_release release;
  return work(*call);
}

std::pair<std::string, bool> as_pair(CallRecorder::Ruling ruling) {
  return {std::move(ruling.complaint), ruling.is_new};
}

auto judge_call(Watch& watch, nb::handle call) {
  CallRecorder& recorder = watch.recorder();
  return as_pair(with_call(call, std::bind_front(&CallRecorder::judge, &recorder),
                           std::bind_front(&CallRecorder::mark_unchecked, &recorder)));
}

auto judge_whole(Watch& watch, nb::handle call, const std::string& advice) {
  CallRecorder& recorder = watch.recorder();
  return as_pair(with_call(
      call, [&](const Call& whole) { return recorder.judge_whole(whole, advice); },
      std::bind_front(&CallRecorder::leave_unchecked, &recorder)));
}

std::string dump_call(Watch& watch, nb::handle call) {
  CallRecorder& recorder = watch.recorder();
  return with_call(
      call, [&](const Call& each) { return recorder.dump(each).string(); },
      [&](const std::string& name, const std::string& reason) {
        recorder.note(fmt::format("'{}' is not dumped, since {}.", name, reason));
      });
}

void observe(Watch& watch, nb::handle call) {
  with_call(
      call, [&](const Call& each) { return watch.recorder().observe(each), true; },
      [](const std::string&, const std::string&) {});
}

BackendRecord record_of(const Side& side) {
  return {side.first.substr(0, side.first.find(':')), side.second, side.first};
}

/// A method of the recorder, as a function of its `Watch`.
template <typename Result, typename... Args>
auto on_recorder(Result (CallRecorder::*method)(Args...)) {
  return [method](Watch& watch, Args... args) {
    return (watch.recorder().*method)(std::forward<Args>(args)...);
  };
}

} // namespace

WatchOptions watch_options_from(const nb::dict& settings) {
  return {.recorder = {.tolerances = {parse_tolerance(get<Strings>(settings, "rtol"), "rtol"),
                                      parse_tolerance(get<Strings>(settings, "atol"), "atol")},
                       .filter = {.only = get<Strings>(settings, "only"),
                                  .skip = get<Strings>(settings, "skip"),
                                  .skip_first = get<size_t>(settings, "skip_first"),
                                  .once = parse_once(get<std::string>(settings, "once"), "once"),
                                  .every = get<size_t>(settings, "every")},
                       .max_dump_bytes = parse_bytes(get<std::string>(settings, "max_dump_bytes"),
                                                     "max_dump_bytes", 0)},
          .on_mismatch =
              parse_on_mismatch(get<std::string>(settings, "on_mismatch"), "on_mismatch"),
          .out = get<std::optional<fs::path>>(settings, "out").value_or("")};
}

std::pair<std::string, std::string> renderings(const Report& report) {
  return {to_json(report), render_for_terminal(report, /*use_colour=*/false)};
}

void run_script(const WatchJob& job, std::shared_ptr<Watch> watch) {
  const nb::gil_scoped_acquire gil;
  nb::list command;
  for (const std::string& word : job.command)
    command.append(nb::bytes(word.data(), word.size()));
  try {
    nb::module_::import_("culpa._hooks.script")
        .attr("watch")(std::move(watch), command, job.lockstep, job.target_flows,
                       job.diverts_output);
  } catch (const nb::python_error& error) {
    throw Error("{}", nb::str(error.value()).c_str());
  }
}

void bind_watch(nb::module_& module) {
  nb::class_<Watch>(module, "CallRecorder", nb::is_weak_referenceable())
      .def("__init__",
           [](Watch* self, const nb::dict& settings) {
             new (self) Watch(watch_options_from(settings));
           })
      .def_prop_ro("on_mismatch",
                   [](const Watch& watch) {
                     return std::array{"warn", "raise", "fallback"}.at(
                         static_cast<size_t>(watch.on_mismatch()));
                   })
      .def_prop_ro("needs_signatures",
                   [](Watch& watch) { return watch.recorder().needs_signatures(); })
      .def(
          "introduce",
          [](Watch& watch, std::string program, std::string unit, const Side& target,
             const Side& reference) {
            watch.recorder().introduce(std::move(program), std::move(unit), record_of(target),
                                       record_of(reference));
          },
          "program"_a, "unit"_a, "target"_a, "reference"_a)
      .def("admit", on_recorder(&CallRecorder::admit), "name"_a, "signature"_a = "", "op"_a = "")
      .def("judge", judge_call)
      .def("judge_whole", judge_whole)
      .def("dump", dump_call)
      .def("observe", observe)
      .def("mark_unchecked", on_recorder(&CallRecorder::mark_unchecked))
      .def("note", on_recorder(&CallRecorder::note))
      .def("leave_unchecked", on_recorder(&CallRecorder::leave_unchecked))
      .def("stop", on_recorder(&CallRecorder::stop))
      .def("set_exporter", on_recorder(&CallRecorder::set_exporter))
      .def("count_compiles", on_recorder(&CallRecorder::count_compiles))
      .def("show_times", on_recorder(&CallRecorder::show_times))
      .def("reset", on_recorder(&CallRecorder::reset))
      .def(
          "report", [](Watch& watch) { return renderings(watch.publish()); }, Unlocked())
      .def("publish", [](Watch& watch) { watch.publish(); }, Unlocked());
  module.def("poison", [](nb::handle value) {
    Tensor tensor = to_writable_tensor(value);
    poison(tensor);
  });
}

} // namespace culpa
