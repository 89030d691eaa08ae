#include "hunt.h"

#include <future>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "culpa/cli/cli.h"
#include "culpa/finding/json.h"
#include "culpa/job/settings.h"
#include "culpa/report/terminal.h"
#include "culpa/support/scratch.h"
#include "tensor.h"

namespace culpa {
namespace {

template <typename T>
T get(const nb::dict& settings, const char* key) {
  return nb::cast<T>(settings[key]);
}

Host this_host() { return {nb::cast<std::string>(nb::module_::import_("sys").attr("executable"))}; }

/// `settings` is made by `culpa._hunt`, in the command line's spellings.
HuntOptions options_from(const nb::dict& settings) {
  const auto reference = get<std::optional<std::string>>(settings, "reference");
  const auto max_memory = get<std::optional<std::string>>(settings, "max_memory");
  return {.target = Spec::parse(get<std::string>(settings, "target")),
          .reference = reference ? std::optional(Spec::parse(*reference)) : std::nullopt,
          .tolerances = {parse_tolerance(get<Strings>(settings, "rtol"), "rtol"),
                         parse_tolerance(get<Strings>(settings, "atol"), "atol")},
          .recipe = {parse_shapes(get<Strings>(settings, "input_shapes")),
                     parse_ranges(get<Strings>(settings, "val_range")),
                     get<uint64_t>(settings, "seed"), get<size_t>(settings, "iterations")},
          .timeout = get<double>(settings, "timeout"),
          .max_memory = max_memory ? parse_bytes(*max_memory, "max_memory") : 0,
          .jobs = get<size_t>(settings, "jobs"),
          .anonymize = get<bool>(settings, "anonymize"),
          .cache = get<bool>(settings, "cache") ? cache_folder() : fs::path(),
          .out = get<std::optional<fs::path>>(settings, "out").value_or("")};
}

/// Runs a job on another thread, so that this one can hear of Ctrl-C, and raises
/// KeyboardInterrupt once the job has cleaned up.
Report run_interruptibly(Cancellation& cancellation, const std::function<Report()>& job) {
  std::future<Report> report = std::async(std::launch::async, job);
  const auto is_done = [&] {
    const nb::gil_scoped_release release;
    return report.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
  };
  while (!is_done()) {
    if (PyErr_CheckSignals() == 0)
      continue;
    const nb::python_error interruption;
    cancellation.request();
    while (!is_done()) {
    }
    throw nb::python_error(interruption);
  }
  return report.get();
}

std::pair<std::string, std::string> hunt(const nb::dict& settings) {
  HuntJob job{.model = get<fs::path>(settings, "model").string(),
              .name = get<std::string>(settings, "name"),
              .input_files = get<std::vector<fs::path>>(settings, "input_files"),
              .options = options_from(settings)};
  for (const nb::handle inputs : settings["samples"]) {
    Sample& sample = job.samples.emplace_back();
    for (const auto& [name, value] : nb::cast<nb::dict>(inputs))
      sample.push_back({nb::cast<std::string>(name), to_tensor(value).contiguous()});
  }
  const Host host = this_host();
  Progress silent;
  Cancellation cancellation;
  cancellation.expire_after(get<double>(settings, "max_seconds"));
  const Report report =
      run_interruptibly(cancellation, [&] { return run_hunt(job, host, silent, cancellation); });
  return {to_json(report), render_for_terminal(report, /*use_colour=*/false)};
}

int command_line(const std::vector<nb::bytes>& arguments) {
  Strings words;
  for (const nb::bytes& argument : arguments)
    words.emplace_back(argument.c_str(), argument.size());
  const Host host = this_host();
  const nb::gil_scoped_release release;
  return run_command_line(words, host);
}

} // namespace

void bind_hunt(nb::module_& module) {
  module.def("hunt", &hunt);
  module.def("command_line", &command_line);
}

} // namespace culpa
