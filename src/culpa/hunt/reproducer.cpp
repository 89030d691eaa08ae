#include "culpa/hunt/reproducer.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "culpa/backend/sources.h"
#include "culpa/finding/json.h"
#include "culpa/finding/wording.h"
#include "culpa/hunt/issue.h"
#include "culpa/hunt/records.h"
#include "culpa/support/cancellation.h"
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

std::vector<std::optional<Allowance>> allowances_of(const Case& example) {
  const Prober& prober = example.prober;
  try {
    return allowances(*prober.model, *prober.reference, prober.standard, example.cut);
  } catch (const Cancelled&) {
    // No back end runs any more, but those that showed the bug are at hand.
    std::vector<std::optional<Allowance>> known(example.cut.outputs.size());
    for (size_t k = 0; k < example.outcome.evidence.size(); ++k)
      if (example.outcome.evidence[k].judgement.grade == Grade::Fail)
        known[k] = example.outcome.evidence[k].allowance;
    return known;
  }
}

Json write_inputs(const Cut& cut, const Program& program, const fs::path& folder) {
  Json entries = Json::array();
  NamedTensors inputs;
  for (const Tensor& tensor : cut.feeds()) {
    inputs.push_back({program.inputs[inputs.size()], tensor});
    Json& entry = entries.emplace_back(
        Json{{"name", inputs.back().name}, {"dtype", name_of(tensor.dtype())}});
    if (!tensor.is_contiguous() && bit_width(tensor.dtype()) >= 8)
      entry["strides"] = tensor.strides();
  }
  write_npz(folder / "inputs.npz", inputs);
  return entries;
}

Json write_outputs(const Case& example, const Program& program, const fs::path& folder) {
  Json entries = Json::array();
  NamedTensors expected, noise;
  for (const std::optional<Allowance>& allowance : allowances_of(example)) {
    const std::string& name = program.outputs[expected.size()];
    const Tensor& tensor = example.cut.values->at(example.cut.outputs[expected.size()]);
    expected.push_back({name, tensor});
    Json& entry = entries.emplace_back(Json{{"name", name}, {"dtype", name_of(tensor.dtype())}});
    if (!allowance)
      continue;
    noise.push_back({name, allowance->noise(tensor)});
    const Limits& limits = allowance->limits();
    entry["limits"] = {{"rms", encode_number(limits.failing.rms)},
                       {"worst", encode_number(limits.failing.worst)},
                       {"strays", limits.strays}};
  }
  write_npz(folder / "expected.npz", expected);
  write_npz(folder / "noise.npz", noise);
  return entries;
}

/// All that it takes to run the saved program and judge it.
Json write_experiment(const Case& example, const Program& program, const fs::path& folder) {
  const Prober& prober = example.prober;
  const BackendInfo& info = prober.backend->info();
  const Budget budget = prober.budget(example.cut.nodes.size());
  std::map<std::string, std::string> options = info.spec.options;
  options.erase("python");
  Json experiment = {{"model", program.file.filename().string()},
                     {"options", options},
                     {"inputs", write_inputs(example.cut, program, folder)},
                     {"outputs", write_outputs(example, program, folder)},
                     {"judges", info.judges},
                     {"calls", prober.calls},
                     {"attempts", prober.attempts},
                     {"compile_seconds", budget.compile_seconds},
                     {"run_seconds", budget.run_seconds},
                     {"memory_bytes", prober.lab->options.max_memory}};
  if (example.finding.kind == Kind::Memory)
    experiment["memory_bytes"] = budget.memory_bytes;
  // A user's command may name files by relative paths.
  if (info.is_external)
    experiment["directory"] = fs::current_path().string();
  return experiment;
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

std::string script(const BackendInfo& info, const Json& experiment) {
  std::string fields;
  for (const auto& [key, value] : experiment.items())
    fields += fmt::format("    {}: {},\n", python_string(key), python_literal(value));
  return fmt::format("{}{}{}\n\nEXPERIMENT = {{\n{}}}\n\n"
                     "if __name__ == \"__main__\":\n    sys.exit(main(Backend, EXPERIMENT))\n",
                     kPreamble, info.source, stand_alone_source("reproduce.py"), fields);
}

Finding as_saved(const Case& example, const Finding& finding, const Program& program) {
  Finding saved = finding_of(example.prober.graph(), example.cut, example.outcome);
  saved.kind = finding.kind;
  saved.blame = finding.blame;
  saved.flaky = finding.flaky;
  saved.passes = finding.passes;
  saved.witness = finding.witness;
  saved.anonymous = finding.anonymous;
  if (!example.prober.anonymous) {
    saved.within = finding.within;
    return saved;
  }
  for (size_t k = 0; k < saved.nodes.size(); ++k) {
    NodeRecord& node = saved.nodes[k];
    node = {fmt::format("{}#{}", node.op, k),
            node.op,
            node.attributes,
            "",
            k,
            node.inputs,
            node.outputs};
  }
  if (saved.mismatch)
    saved.mismatch->value =
        program.outputs[example.outcome.worst() - example.outcome.evidence.data()];
  return saved;
}

} // namespace

void write_reproducer(const Case& example, const Finding& finding, const fs::path& folder) {
  fs::create_directories(folder);
  const Prober& prober = example.prober;
  const BackendInfo &target = prober.backend->info(),
                    &reference = prober.reference->backend()->info();
  const Program program = prober.model->save(example.cut, folder, prober.anonymous);
  const Json experiment = write_experiment(example, program, folder);
  const Finding saved = as_saved(example, finding, program);
  const std::string source = script(target, experiment);

  write_file(folder / "culprit.json", dump({{"format", kCulpritFormat},
                                            {"model_format", prober.model->format()},
                                            {"target", encode(record(target))},
                                            {"reference", encode(record(reference))},
                                            {"precision", name_of(prober.standard.precision)},
                                            {"experiment", experiment},
                                            {"culprit", encode(saved)}},
                                           2) +
                                          '\n');
  write_file(folder / "repro.py", source);
  write_file(folder / "issue.md",
             issue_text(saved, target, reference, program.file.filename().string(), source));
}

} // namespace culpa
