#include "hunt.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <nlohmann/json.hpp>

#include "convert.h"
#include "culpa/cli/cli.h"
#include "culpa/commands/options.h"
#include "culpa/finding/json.h"
#include "culpa/hunt/reproducers.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"
#include "tensor.h"
#include "watch.h"

namespace culpa {
namespace {

/// Arguments cross as bytes, since a path need not be valid UTF-8.
Strings words_from(const std::vector<nb::bytes>& arguments) {
  Strings words;
  for (const nb::bytes& argument : arguments)
    words.emplace_back(argument.c_str(), argument.size());
  return words;
}

/// Adds what cannot be spelt as an option. `request` is a `culpa._hunt.Request`.
void add_objects(Job& job, nb::handle request) {
  job.model = field<fs::path>(request, "model").string();
  job.format = field<std::string>(request, "format");
  job.expected_format = field<std::string>(request, "reference_format");
  job.name = field<std::string>(request, "name");
  append(job.input_files, field<std::vector<fs::path>>(request, "input_files"));
  for (const nb::handle inputs : request.attr("samples")) {
    Sample& sample = job.samples.emplace_back();
    for (const auto& [name, value] : nb::cast<nb::dict>(inputs))
      sample.push_back(
          {cast_named<std::string>(name, "the name of an input"), to_model_input(value)});
  }
  const auto callable = field<std::map<std::string, std::string>>(request, "target_options");
  job.options.target = job.options.target.with(callable);
  job.is_target_in_memory = !callable.empty();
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
    const Scratch scratch;
    const std::string plan = save_plan(culprit, scratch.folder());
    const nb::gil_scoped_acquire gil;
    nb::dict details;
    details["finding"] = dump(encode(culprit.finding));
    details["plan"] = plan;
    details["backend_source"] = culprit.prober.backend->info().source;
    listener_.attr("found")(details);
  }

private:
  nb::handle listener_;
};

Renderings hunt_request(nb::handle request, Cancellation& cancellation) {
  const auto function = field<std::string>(request, "function");
  const Command command = function == "find_culprits" ? Command::FindCulprits : Command::Hunt;
  Arguments keywords;
  for (const auto& [name, values] :
       field<std::map<std::string, std::vector<nb::bytes>>>(request, "keywords"))
    keywords[name] = words_from(values);
  const nb::object captured = request.attr("captured"), listener = request.attr("listener");
  try {
    Arguments arguments = from_keywords(command, keywords);
    if (command == Command::Hunt)
      arguments["model"] = {field<fs::path>(request, "model").string()};
    if (const auto words = field<std::vector<nb::bytes>>(request, "script_arguments");
        !words.empty())
      arguments[std::string(kScriptArguments)] = words_from(words);
    Job job = make_job(command, std::move(arguments));
    add_objects(job, request);
    const Host host = python_host(captured);
    Relay progress(listener);
    cancellation.expire_after(job.max_seconds);
    const nb::gil_scoped_release release;
    const auto [json, text, page] =
        renderings(run_hunt(job, host, progress, cancellation), job.is_verbose);
    return {json, job.json ? json : text, page};
  } catch (const Error& error) {
    throw Error("{}", with_keywords(command, error.what(), keywords));
  }
}

int command_line(const std::vector<nb::bytes>& arguments) {
  const Strings words = words_from(arguments);
  const Host host = python_host(nb::none());
  const nb::gil_scoped_release release;
  return run_command_line(words, host);
}

} // namespace

void bind_hunt(nb::module_& module) {
  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init<>())
      .def("request", &Cancellation::request);
  module.def("hunt", &hunt_request);
  module.def("hunt_keywords", [] { return keywords_of(Command::Hunt); });
  module.def("parse_spec", [](const std::string& text) {
    const Spec spec = Spec::parse(text);
    return std::pair(spec.name, spec.options);
  });
  module.def("command_line", &command_line);
}

} // namespace culpa
