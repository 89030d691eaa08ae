#include "culpa/reproducer/reproducer.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "culpa/backend/sources.h"
#include "culpa/finding/json.h"
#include "culpa/reproducer/issue.h"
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

Json write_inputs(const NamedTensors& inputs, const fs::path& folder) {
  Json entries = Json::array();
  for (const auto& [name, tensor] : inputs) {
    Json& entry = entries.emplace_back(Json{{"name", name}, {"dtype", name_of(tensor.dtype())}});
    if (!tensor.is_contiguous() && bit_width(tensor.dtype()) >= 8 && !has_negative_stride(tensor))
      entry["strides"] = tensor.strides();
  }
  write_npz(folder / "inputs.npz", inputs);
  return entries;
}

Json write_outputs(const std::vector<Reproducer::Output>& outputs, const fs::path& folder) {
  Json entries = Json::array();
  NamedTensors expected, noise;
  for (const auto& [name, tensor, bound] : outputs) {
    expected.push_back({name, tensor});
    Json& entry = entries.emplace_back(Json{{"name", name}, {"dtype", name_of(tensor.dtype())}});
    if (!bound)
      continue;
    noise.push_back({name, bound->noise(tensor)});
    const Limits& limits = bound->limits();
    entry["limits"] = {{"rms", encode_number(limits.failing.rms)},
                       {"worst", encode_number(limits.failing.worst)},
                       {"strays", limits.strays}};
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
                   {"options", reproducer.target.spec.own_options()},
                   {"inputs", write_inputs(reproducer.inputs, folder)},
                   {"outputs", write_outputs(reproducer.outputs, folder)},
                   {"judges", reproducer.target.judges},
                   {"has_wrong_results", finding.mismatch.has_value()},
                   {"calls", reproducer.calls},
                   {"attempts", reproducer.attempts},
                   {"compile_seconds", reproducer.budget.compile_seconds},
                   {"run_seconds", reproducer.budget.run_seconds},
                   {"memory_bytes", reproducer.budget.memory_bytes}};
  // A user's command may name files by relative paths.
  if (reproducer.target.is_external)
    settings["directory"] = fs::current_path().string();
  return settings;
}

std::string python_literal(const Json& value) {
  if (value.is_string())
    return python_string(value.get<std::string>());
  if (value.is_boolean())
    return value ? "True" : "False";
  if (!value.is_structured())
    return dump(value);
  Strings parts;
  for (const auto& [key, item] : value.items())
    parts.push_back((value.is_object() ? python_string(key) + ": " : "") + python_literal(item));
  return value.is_object() ? '{' + join(parts) + '}' : '[' + join(parts) + ']';
}

std::string script(const BackendInfo& info, const Json& settings) {
  std::string fields;
  for (const auto& [key, value] : settings.items())
    fields += fmt::format("    {}: {},\n", python_string(key), python_literal(value));
  return fmt::format("{}{}{}\n\nSETTINGS = {{\n{}}}\n\n"
                     "if __name__ == \"__main__\":\n    sys.exit(main(Backend, SETTINGS))\n",
                     kPreamble, info.source, stand_alone_source("_worker/reproduce.py"), fields);
}

} // namespace

void save(const Reproducer& reproducer, const Finding& finding, const fs::path& folder) {
  const Json settings = write_settings(reproducer, finding, folder);
  const std::string source = script(reproducer.target, settings);
  BackendRecord target = record(reproducer.target);
  // `culpa replay` may be run from another directory.
  if (!reproducer.target.file.empty())
    target.spec = Spec{reproducer.target.file, reproducer.target.spec.options}.shown().text();
  write_file(folder / "culprit.json", dump({{"format", kCulpritFormat},
                                            {"model_format", reproducer.format},
                                            {"target", encode(target)},
                                            {"reference", encode(reproducer.reference)},
                                            {"precision", name_of(reproducer.precision)},
                                            {"experiment", settings},
                                            {"culprit", encode(finding)}},
                                           2) +
                                          '\n');
  write_file(folder / "repro.py", source);
  write_file(folder / "issue.md", issue_text(finding, reproducer.target, reproducer.reference,
                                             reproducer.program, source));
}

} // namespace culpa
