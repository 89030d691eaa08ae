#include "hunt.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <nlohmann/json.hpp>

#include "convert.h"
#include "culpa/cli/cli.h"
#include "culpa/commands/settings.h"
#include "culpa/finding/json.h"
#include "culpa/hunt/case.h"
#include "culpa/support/scratch.h"
#include "pytorch.h"
#include "tensor.h"
#include "watch.h"

namespace culpa {
namespace {

/// `settings` is made by `culpa._hunt`, in the command line's spellings.
HuntOptions options_from(const nb::dict& settings) {
  const auto reference = get<std::optional<std::string>>(settings, "reference");
  const auto max_memory = get<std::optional<std::string>>(settings, "max_memory");
  return {.target = Spec::parse(get<std::string>(settings, "target"))
                        .with(get<std::map<std::string, std::string>>(settings, "target_options")),
          .reference = reference ? std::optional(Spec::parse(*reference)) : std::nullopt,
          .tolerances = {parse_tolerance(get<Strings>(settings, "rtol"), "rtol"),
                         parse_tolerance(get<Strings>(settings, "atol"), "atol")},
          .inputs = {parse_shapes(get<Strings>(settings, "input_shapes")),
                     parse_ranges(get<Strings>(settings, "val_range")),
                     get<uint64_t>(settings, "seed"), get<size_t>(settings, "iterations")},
          .explain = get<bool>(settings, "explain"),
          .depth = static_cast<Depth>(get<int>(settings, "depth")),
          .largest_piece = get<size_t>(settings, "largest_piece"),
          .timeout = get<double>(settings, "timeout"),
          .max_memory = max_memory ? parse_bytes(*max_memory, "max_memory") : 0,
          .jobs = get<size_t>(settings, "jobs"),
          .anonymize = get<bool>(settings, "anonymize"),
          .cache = get<bool>(settings, "cache") ? cache_folder() : fs::path(),
          .out = get<std::optional<fs::path>>(settings, "out").value_or("")};
}

/// Passes a hunt's progress on to a Python object with the methods `begin` and `found`, or to None.
class Relay final : public Progress {
public:
  explicit Relay(nb::handle listener) : listener_(listener) {}

  void begin(std::string_view stage, size_t) override {
    if (listener_.is_none())
      return;
    const nb::gil_scoped_acquire gil;
    listener_.attr("begin")(std::string(stage));
  }

  void found(const Case& culprit) override {
    if (listener_.is_none())
      return;
    const BackendInfo& info = culprit.prober.backend->info();
    const Program program = culprit.prober.model->assemble({&culprit.cut, 1});
    std::map<std::string, std::string> options = info.spec.options;
    options.erase("python");

    const nb::gil_scoped_acquire gil;
    nb::list inputs;
    for (const Tensor& tensor : culprit.cut.feeds())
      inputs.append(to_numpy(tensor));
    nb::dict details;
    details["finding"] = dump(encode(culprit.finding));
    details["program"] = program.file.string();
    details["inputs"] = inputs;
    details["backend_source"] = info.source;
    details["options"] = options;
    details["judges"] = info.judges;
    listener_.attr("found")(details);
  }

private:
  nb::handle listener_;
};

std::pair<std::string, std::string> hunt(const nb::dict& settings, Cancellation& cancellation) {
  HuntJob job{.model = get<std::optional<fs::path>>(settings, "model").value_or("").string(),
              .name = get<std::string>(settings, "name"),
              .input_files = get<std::vector<fs::path>>(settings, "input_files"),
              .backward = get<bool>(settings, "backward"),
              .options = options_from(settings)};
  for (const nb::handle inputs : settings["samples"]) {
    Sample& sample = job.samples.emplace_back();
    for (const auto& [name, value] : nb::cast<nb::dict>(inputs))
      sample.push_back({nb::cast<std::string>(name), to_tensor(value).contiguous()});
  }
  const nb::object captured = settings["captured"], listener = settings["listener"];
  const Host host = python_host(captured);
  Relay progress(listener);
  cancellation.expire_after(get<double>(settings, "max_seconds"));
  const nb::gil_scoped_release release;
  return renderings(run_hunt(std::move(job), host, progress, cancellation));
}

int command_line(const std::vector<nb::bytes>& arguments) {
  Strings words;
  for (const nb::bytes& argument : arguments)
    words.emplace_back(argument.c_str(), argument.size());
  const Host host = python_host(nb::none());
  const nb::gil_scoped_release release;
  return run_command_line(words, host);
}

} // namespace

void bind_hunt(nb::module_& module) {
  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init<>())
      .def("request", &Cancellation::request);
  module.def("hunt", &hunt);
  module.def("command_line", &command_line);
}

} // namespace culpa
