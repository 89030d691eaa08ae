#include "culpa/reproducer/reproducer.h"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "culpa/backend/sources.h"
#include "culpa/finding/json.h"
#include "culpa/reproducer/records.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/npy.h"

namespace culpa {
namespace {

constexpr std::string_view kPreamble =
    R"("""Shows a bug in a compiler or runtime, on the model and the arrays beside this file.

Exits with 1 while the bug is there, with 0 once it is fixed, and with 2 if it cannot tell.
"""

import os
import sys
import traceback

sys.excepthook = lambda *error: (traceback.print_exception(*error), os._exit(2))
)";

Json entry_for(const std::string& name, const Tensor& tensor) {
  Json entry = {{"name", name}, {"dtype", name_of(tensor.dtype())}};
  if (tensor.is_nested())
    entry["nesting"] = Json::parse(tensor.nesting());
  return entry;
}

Json write_inputs(const NamedTensors& inputs, const fs::path& file) {
  Json entries = Json::array();
  for (const auto& [name, tensor] : inputs) {
    Json& entry = entries.emplace_back(entry_for(name, tensor));
    if (tensor.dtype() != DType::String && !tensor.is_contiguous() &&
        bit_width(tensor.dtype()) >= 8 && !has_negative_stride(tensor))
      entry["strides"] = tensor.strides();
  }
  write_npz(file, inputs);
  return entries;
}

Json write_outputs(const std::vector<Reproducer::Output>& outputs, const fs::path& folder) {
  Json entries = Json::array();
  NamedTensors expected, noise;
  for (const auto& [name, tensor, bound] : outputs) {
    expected.push_back({name, tensor});
    Json& entry = entries.emplace_back(entry_for(name, tensor));
    if (!bound)
      continue;
    noise.push_back({name, bound->noise(tensor)});
    entry["limits"] = encode(bound->limits());
  }
  write_npz(folder / "expected.npz", expected);
  write_npz(folder / "noise.npz", noise);
  return entries;
}

/// The size of the program's file and of those that it needs, which are all that `folder` holds.
Json sizes_of_files(const fs::path& folder) {
  std::map<std::string, uintmax_t> sizes;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    if (entry.is_regular_file())
      sizes[entry.path().filename()] = entry.file_size();
  return sizes;
}

Json write_settings(const Reproducer& reproducer, const Finding& finding, const fs::path& folder) {
  const Json files = sizes_of_files(folder);
  Json settings = {{"model", reproducer.program},
                   {"files", files},
                   {"options", reproducer.target.options},
                   {"inputs", write_inputs(reproducer.inputs, folder / "inputs.npz")},
                   {"outputs", write_outputs(reproducer.outputs, folder)},
                   {"judges", reproducer.target.judges},
                   {"has_wrong_results", finding.mismatch.has_value()},
                   {"calls", reproducer.calls},
                   {"attempts", reproducer.attempts},
                   {"compile_seconds", reproducer.budget.compile_seconds},
                   {"run_seconds", reproducer.budget.run_seconds},
                   {"memory_bytes", reproducer.budget.memory_bytes}};
  if (!reproducer.earlier_inputs.empty())
    settings["earlier_inputs"] = write_inputs(reproducer.earlier_inputs, folder / "earlier.npz");
  // A user's command may name files by relative paths.
  if (reproducer.target.is_external)
    settings["directory"] = fs::current_path().string();
  return settings;
}

std::string python_literal(const Json& value) {
  if (value.is_string())
    return python_string(value.get<std::string>());
  if (value.is_null())
    return "None";
  if (value.is_boolean())
    return value ? "True" : "False";
  if (!value.is_structured())
    return dump(value);
  Strings parts;
  for (const auto& [key, item] : value.items())
    parts.push_back((value.is_object() ? python_string(key) + ": " : "") + python_literal(item));
  return value.is_object() ? '{' + join(parts) + '}' : '[' + join(parts) + ']';
}

std::string harness(const BackendInfo& info, const Json& settings) {
  std::string fields;
  for (const auto& [key, value] : settings.items())
    fields += fmt::format("    {}: {},\n", python_string(key), python_literal(value));
  return fmt::format("{}{}{}\n\nSETTINGS = {{\n{}}}\n\n"
                     "if __name__ == \"__main__\":\n    sys.exit(main(Backend, SETTINGS))\n",
                     kPreamble, info.source, stand_alone_source("_worker/reproduce.py"), fields);
}

ScriptRequest request_for(const Reproducer& reproducer, const Json& settings,
                          const Finding& finding) {
  constexpr double kSecondsToImport = 120;
  const Budget& budget = reproducer.budget;
  const double attempt = kSecondsToImport + budget.compile_seconds +
                         static_cast<double>(reproducer.calls) * budget.run_seconds;
  ScriptRequest request{.format = reproducer.format,
                        .experiment = settings,
                        .target = reproducer.target,
                        .reference = reproducer.reference,
                        .ends_process = reproducer.ends_process,
                        .generators = reproducer.generators,
                        .prefers_files = reproducer.prefers_files,
                        .seconds = static_cast<double>(reproducer.attempts) * attempt,
                        .harness = harness(reproducer.target, settings)};
  for (const auto& [name, expected, bound] : reproducer.outputs)
    if (finding.mismatch && finding.mismatch->value == name && bound) {
      request.expected = &expected;
      request.bound = &*bound;
    }
  return request;
}

/// `program` has the fields that say what is run, and on what.
void write_culprit(const Json& program, const ScriptRequest& request, const Finding& finding,
                   const fs::path& folder) {
  Json saved = {{"format", kCulpritFormat}};
  saved.update(program);
  saved.update({{"reference", encode(request.reference)},
                {"experiment", request.experiment},
                {"culprit", encode(finding)}});
  write_file(folder / "culprit.json", dump(saved, 2) + '\n');
}

} // namespace

Json encode(const Limits& limits) {
  return {{"rms", encode_number(limits.failing.rms)},
          {"worst", encode_number(limits.failing.worst)},
          {"strays", limits.strays},
          {"largest_stray", encode_number(limits.largest_stray)},
          {"factor", encode_number(limits.factor)}};
}

std::string command_to_run(const fs::path& script, const Spec& target) {
  const std::string python = target.option("python");
  return fmt::format(
      "{} {}", python.empty() ? "python" : shell_word(python),
      shell_word((script.string().starts_with('-') ? "." / script : script).string()));
}

Reproduction save(const Reproducer& reproducer, const Finding& finding, const fs::path& folder,
                  Backends* backends) {
  const Json settings = write_settings(reproducer, finding, folder);
  BackendRecord target = record(reproducer.target);
  // `culpa replay` may be run from another directory.
  if (!reproducer.target.file.empty())
    target.spec = Spec{reproducer.target.file, reproducer.target.spec.options}.shown().text();
  const ScriptRequest request = request_for(reproducer, settings, finding);
  write_culprit({{"model_format", reproducer.format},
                 {"target", encode(target)},
                 {"precision", name_of(reproducer.precision)}},
                request, finding, folder);
  return write_script(request, finding, folder, backends);
}

std::string save_plan(const Reproducer& reproducer, const Finding& finding,
                      const fs::path& folder) {
  const Json settings = write_settings(reproducer, finding, folder);
  return plan_script(request_for(reproducer, settings, finding), finding, folder);
}

void save_script_culprit(const ScriptRequest& request, const Finding& finding,
                         const fs::path& folder) {
  write_culprit({{"model_format", kScriptFormat}, {"target", encode(record(request.target))}},
                request, finding, folder);
}

} // namespace culpa
