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
#include "culpa/finding/wording.h"
#include "culpa/report/html.h"
#include "culpa/report/terminal.h"
#include "culpa/support/error.h"
#include "culpa/watch/poison.h"
#include "open_ops.h"
#include "tensor.h"

namespace culpa {
namespace {

using namespace nb::literals;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;
/// A name and a version.
using Side = std::pair<std::string, std::string>;

/// Unset if `function` raises, which means that it cannot take these inputs.
std::optional<std::vector<Tensor>> rerun_in_python(const nb::object& function,
                                                   std::span<const Tensor> inputs, auto... rest) {
  try {
    nb::list arrays;
    for (const Tensor& input : inputs)
      arrays.append(to_numpy(input));
    return to_tensors(function(arrays, nb::cast(rest, nb::rv_policy::copy)...));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception))
      throw;
    return std::nullopt;
  }
}

/// The callbacks borrow `call`, which outlives them.
Call read_call(nb::handle call) {
  const auto precision = field<std::string>(call, "precision");
  Call made{.number = field<size_t>(call, "number"),
            .name = field<std::string>(call, "name"),
            .op = field<std::string>(call, "op"),
            .arguments = field<std::string>(call, "arguments"),
            .source = nb::cast<std::string>(nb::str(nb::handle(call.attr("source")))),
            .module = field<std::string>(call.attr("source"), "module"),
            .inputs = to_tensors(call.attr("inputs")),
            .actual = to_tensors(call.attr("actual")),
            .expected = to_tensors(call.attr("expected")),
            .labels = field<Strings>(call, "labels"),
            .poisoned = field<std::vector<bool>>(call, "poisoned"),
            .eager_values = to_tensors(call.attr("eager_values")),
            .precision = precision.empty() ? DType::Float64 : precision_named(precision),
            .seconds = field<double>(call, "seconds")};
  if (const auto crash = field<std::string>(call, "crash"); !crash.empty())
    made.failure = {Kind::Crash, crash};
  if (!call.attr("rerun").is_none())
    made.rerun = [call](std::span<const Tensor> inputs) {
      const nb::gil_scoped_acquire gil;
      return rerun_in_python(call.attr("rerun"), inputs);
    };
  if (!call.attr("rerun_with_plan").is_none())
    made.rerun_with_plan = [call](std::span<const Tensor> inputs, RerunPlan plan) {
      const nb::gil_scoped_acquire gil;
      return rerun_in_python(call.attr("rerun_with_plan"), inputs, plan);
    };
  made.intercept = intercept_torch;
  if (!call.attr("save").is_none())
    made.save = [call](const fs::path& folder) {
      const nb::gil_scoped_acquire gil;
      try {
        const nb::object saved = call.attr("save")(folder);
        return SavedProgram{field<std::string>(saved, "format"),
                            Spec::parse(field<std::string>(saved, "target"))
                                .with(field<std::map<std::string, std::string>>(saved, "options")),
                            field<std::string>(saved, "program"),
                            field<std::string>(saved, "plain_calls")};
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_Exception))
          throw;
        throw Error("{}", nb::str(error.value()).c_str());
      }
    };
  return made;
}

/// Does `work` without the GIL. If the call's tensors cannot be read, its name and the reason go
/// to `skip` instead.
template <typename Work, typename Skip>
auto with_call(nb::handle source, Work work, Skip skip) {
  using Result = std::invoke_result_t<Work, const Call&>;
  std::optional<Call> call;
  try {
    call = read_call(source);
  } catch (const Error& error) {
    skip(field<std::string>(source, "name"), fmt::format("it cannot be read: {}", error.what()));
    return Result();
  }
  const nb::gil_scoped_release release;
  return work(*call);
}

void mark_name_unchecked(Watch& watch, const std::string& name, const std::string& reason) {
  watch.recorder().mark_unchecked(name, reason);
}

void mark_call_unchecked(Watch& watch, nb::handle call, const std::string& reason) {
  with_call(
      call, [&](const Call& each) { watch.recorder().mark_unchecked(each, reason); },
      [&](const std::string& name, const std::string&) {
        mark_name_unchecked(watch, name, reason);
      });
}

std::pair<std::string, bool> judge_call(Watch& watch, nb::handle call) {
  const auto [text, is_new] =
      with_call(call, std::bind_front(&CallRecorder::judge, &watch.recorder()),
                std::bind_front(mark_name_unchecked, std::ref(watch)));
  return {text, is_new};
}

std::pair<std::string, bool> judge_whole(Watch& watch, nb::handle call, const std::string& advice) {
  CallRecorder& recorder = watch.recorder();
  const auto [text, is_new] = with_call(
      call, [&](const Call& whole) { return recorder.judge_whole(whole, advice); },
      std::bind_front(&CallRecorder::leave_whole_unchecked, &recorder));
  return {text, is_new};
}

void dump_call(Watch& watch, nb::handle call) {
  CallRecorder& recorder = watch.recorder();
  with_call(call, std::bind_front(&CallRecorder::dump, &recorder),
            [&](const std::string& name, const std::string& reason) {
              recorder.note(fmt::format("'{}' is not dumped, since {}.", name, reason));
            });
}

bool call_passes(nb::handle call, const Strings& rtol, const Strings& atol) {
  const Tolerances tolerances{parse_tolerance(rtol, "rtol"), parse_tolerance(atol, "atol")};
  return with_call(
      call, [&](const Call& each) { return CallCheck(each, tolerances).grade() == Grade::Pass; },
      [](const std::string&, const std::string&) {});
}

std::pair<std::string, std::string> judge_whole_call(nb::handle source, const Strings& rtol,
                                                     const Strings& atol) {
  const Tolerances tolerances{parse_tolerance(rtol, "rtol"), parse_tolerance(atol, "atol")};
  const Call call = read_call(source);
  const nb::gil_scoped_release release;
  const CallCheck check(call, ComparePolicy::for_whole_call(call.precision, tolerances));
  const Finding finding = check.finding();
  const std::optional<Mismatch>& mismatch = finding.mismatch;
  return {std::string(name_of(check.grade())),
          mismatch ? fmt::format("'{}': {}", mismatch->value, summary(*mismatch))
          : check.grade() == Grade::Unchecked ? check.reason()
                                              : finding.message};
}

BackendRecord record_of(const Side& side) { return {side.first, side.second, side.first}; }

/// A method of the recorder, as a function of its `Watch`.
template <typename Result, typename... Args>
auto on_recorder(Result (CallRecorder::*method)(Args...)) {
  return [method](Watch& watch, Args... args) {
    return (watch.recorder().*method)(std::forward<Args>(args)...);
  };
}

void describe_run(Watch& watch, std::string program, std::string unit, const Side& target,
                  const Side& reference, bool shows_times) {
  watch.recorder().describe({std::move(program),
                             std::move(unit),
                             record_of(target),
                             record_of(reference),
                             shows_times,
                             {},
                             own_python()});
}

/// `given` is made by `culpa._hooks.hook`. An option that it lacks keeps its default.
WatchOptions watch_options_from(const nb::dict& given) {
  WatchOptions options;
  const auto read = [&]<typename T>(const char* key, T& option) {
    if (given.contains(key))
      option = get<T>(given, key);
  };
  RecorderOptions& recorder = options.recorder;
  read("only", recorder.filter.only);
  read("skip", recorder.filter.skip);
  read("skip_first", recorder.filter.skip_first);
  read("every", recorder.filter.every);
  read("out", options.out);
  if (given.contains("rtol"))
    recorder.tolerances.rtol = parse_tolerance(get<Strings>(given, "rtol"), "rtol");
  if (given.contains("atol"))
    recorder.tolerances.atol = parse_tolerance(get<Strings>(given, "atol"), "atol");
  if (given.contains("once"))
    recorder.filter.once = parse_once(get<std::string>(given, "once"), "once");
  if (given.contains("max_dump_bytes"))
    recorder.max_dump_bytes =
        parse_bytes(get<std::string>(given, "max_dump_bytes"), "max_dump_bytes", 0);
  if (given.contains("on_mismatch"))
    options.on_mismatch = parse_on_mismatch(get<std::string>(given, "on_mismatch"), "on_mismatch");
  return options;
}

} // namespace

std::string own_python() { return field<std::string>(nb::module_::import_("sys"), "executable"); }

Renderings renderings(const Report& report, bool is_verbose) {
  return {to_json(report), render_for_terminal(report, {.is_verbose = is_verbose}),
          render_html(report)};
}

void run_script(const WatchJob& job, std::shared_ptr<Watch> watch) {
  const nb::gil_scoped_acquire gil;
  nb::list command;
  for (const std::string& word : job.command)
    command.append(nb::bytes(word.data(), word.size()));
  try {
    nb::module_::import_("culpa._hooks.script")
        .attr("watch")(std::move(watch), command, job.lockstep, job.target_flows, job.cache,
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
      .def("describe", describe_run, "program"_a, "unit"_a, "target"_a, "reference"_a,
           "shows_times"_a = false)
      .def("begin_call", on_recorder(&CallRecorder::begin_call), "name"_a, "signature"_a = "",
           "op"_a = "")
      .def("judge", judge_call)
      .def("judge_whole", judge_whole)
      .def("dump", dump_call)
      .def("mark_unchecked", mark_name_unchecked)
      .def("mark_unchecked", mark_call_unchecked)
      .def("note", on_recorder(&CallRecorder::note))
      .def("leave_unchecked", on_recorder(&CallRecorder::leave_unchecked))
      .def("leave_whole_unchecked", on_recorder(&CallRecorder::leave_whole_unchecked))
      .def("stop",
           [](Watch& watch, const std::string& reason) {
             watch.recorder().amend([&](Report& report) { report.stopped = reason; });
           })
      .def("count_compiles",
           [](Watch& watch, size_t count) {
             watch.recorder().amend(
                 [&](Report& report) { report.total_compiles = report.compiles += count; });
           })
      .def("reset", on_recorder(&CallRecorder::reset))
      .def(
          "report", [](Watch& watch) { return renderings(watch.publish()); }, Unlocked())
      .def("publish", [](Watch& watch) { watch.publish(); }, Unlocked());
  nb::class_<RerunPlan>(module, "RerunPlan").def("describe", [](RerunPlan plan) {
    return describe(plan);
  });
  module.def("passes", call_passes, "call"_a, "rtol"_a = Strings(), "atol"_a = Strings());
  module.def("judge_whole_call", judge_whole_call, "call"_a, "rtol"_a = Strings(),
             "atol"_a = Strings());
  module.def("poison", [](nb::handle value) {
    Tensor tensor = to_writable_tensor(value);
    poison(tensor);
  });
}

} // namespace culpa
