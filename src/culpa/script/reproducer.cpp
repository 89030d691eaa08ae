#include "culpa/script/reproducer.h"

#include <nlohmann/json.hpp>

#include "culpa/backend/sources.h"
#include "culpa/finding/json.h"
#include "culpa/reproducer/reproducer.h"
#include "culpa/script/comparison.h"
#include "culpa/tensor/npy.h"

namespace culpa::script {
namespace {

constexpr const char* kProgram = "program.py";
constexpr std::string_view kHarness =
    R"("""Runs the script that culprit.json names, with and without torch.compile, and compares.

Exits with 1 while the bug is there, with 0 once it is fixed, and with 2 if it cannot tell.
"""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.dont_write_bytecode = True
sys.path.insert(1, str(HERE / "harness"))

from culpa_worker._script.reproduce import main  # noqa: E402

sys.exit(main(HERE))
)";

/// The failure of the guilty ops as a script of their own, if they do fail so.
std::optional<TrialResult> try_own_program(OpSearch* ops, const fs::path& folder,
                                           Context& context) {
  for (const bool is_inline : {true, false}) {
    if (!ops || !ops->write_program(folder, is_inline))
      continue;
    try {
      const ScriptPlan plan{.command = {folder / kProgram}, .directory = folder};
      Recording reference(context, plan);
      TrialResult result = run_trial({plan}, reference, context);
      if (result.difference && result.difference->is_like(ops->failure()))
        return result;
    } catch (const Error&) { // NOLINT(bugprone-empty-catch): it needs more of the user's script.
    }
  }
  fs::remove(folder / kProgram);
  fs::remove(folder / "inputs.pt");
  return std::nullopt;
}

/// A relative script or directory is within the folder.
Json write_experiment(const ScriptPlan& plan, const TrialResult& result, const fs::path& folder,
                      const Context& context) {
  Json experiment = {{"model", plan.command.front()},
                     {"command", plan.command},
                     {"directory", plan.directory.string()},
                     {"compiled_calls", plan.compiled_calls ? Json(*plan.compiled_calls) : Json()},
                     {"has_own_caches", plan.has_own_caches},
                     {"most_calls", context.options.most_calls},
                     {"event", result.position},
                     {"is_random", result.is_random},
                     {"rounding", result.rounding},
                     {"seconds", allowed_seconds(*result.expected, context.hunt)},
                     {"memory_bytes", memory_limit(context.hunt.max_memory)}};
  const Difference& difference = result.difference.value();
  experiment["is_failure_to_run"] = difference.is_failure_to_run;
  if (difference.printed)
    experiment["line"] = difference.printed->line;
  if (difference.finding.mismatch)
    experiment["label"] = difference.finding.mismatch->value;
  if (difference.bound) {
    const auto& [expected, bound] = *difference.bound;
    experiment["limits"] = encode(bound.limits());
    write_npz(folder / "noise.npz", {{"noise", bound.noise(expected)}});
  }
  return experiment;
}

Json read_culprit(const fs::path& folder) {
  return Json::parse(read_file(folder / "culprit.json"));
}

} // namespace

void write_reproducer(OpSearch* ops, const std::optional<ScriptFailure>& script, Report& report,
                      Context& context) {
  context.progress.begin("Writing a reproducer, and running it");
  Finding& finding = report.culprits.front();
  const std::string name = "culprit-1";
  const fs::path folder = fs::absolute(context.hunt.staging) / name;
  fs::create_directories(folder);
  const std::optional<TrialResult> own = try_own_program(ops, folder, context);
  if (ops && !own)
    finding.notes.push_back(fmt::format(
        "These ops did not fail as a program of their own, so they may need a custom pass or "
        "lowering. {}",
        script ? "The reproducer runs the whole script." : "There is no reproducer."));
  if (!own && !script) {
    fs::remove(folder);
    return;
  }
  const ScriptFailure chosen = own ? ScriptFailure{{{kProgram}, "."}, *own} : *script;
  const Json experiment = write_experiment(chosen.plan, chosen.result, folder, context);
  const BackendInfo target{
      .spec = context.hunt.target, .version = report.target.version, .packages = {"torch"}};
  const Difference& difference = chosen.result.difference.value();
  const auto events = static_cast<double>(chosen.result.position + 2);
  const ScriptRequest request{
      .format = std::string(own ? kFunctionFormat : kScriptFormat),
      .experiment = experiment,
      .target = target,
      .reference = report.reference,
      .expected = difference.bound ? &difference.bound->first : nullptr,
      .bound = difference.bound ? &difference.bound->second : nullptr,
      .ends_process = difference.ends_process,
      .seconds = events * experiment.at("seconds").get<double>(),
      .harness = std::string(kHarness),
      .shown_for_harness = read_file(folder / chosen.plan.directory / chosen.plan.command.front()),
      .steps_for_harness = fs::exists(folder / "inputs.pt")
                               ? "Put the attached `inputs.pt` beside this script, and run it "
                                 "with and without `torch.compile`."
                               : "Run this script with and without `torch.compile`."};
  // The ops' own program has other values and labels than the script.
  Finding saved = finding;
  saved.mismatch = difference.finding.mismatch;
  save_script_culprit(request, finding, folder);
  unpack_worker(folder / "harness");
  const Reproduction reproduction = write_script(request, saved, folder, &context.workers);
  if (!reproduction.is_harness)
    fs::remove_all(folder / "harness");
  record(reproduction, finding);
  finding.reproducer = name;
  finding.command = command_to_run(context.hunt.out / name / "repro.py", context.hunt.target);
  if (finding.reproduces != true)
    finding.blame = Blame::Unclear;
  save_script_culprit(request, finding, folder);
}

bool is_reproducer(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_regular_file(folder / "culprit.json", ignored))
    return false;
  const Json saved =
      Json::parse(read_file(folder / "culprit.json"), nullptr, /*allow_exceptions=*/false);
  return saved.is_object() && saved.value("model_format", Json()) == kScriptFormat;
}

Report replay(const fs::path& folder, HuntOptions options, Workers& workers,
              const Cancellation& cancellation) {
  try {
    const Json saved = read_culprit(folder);
    require_known_format(saved, folder);
    const Json &experiment = saved.at("experiment"), &culprit = saved.at("culprit");
    if (options.target.name.empty())
      options.target = Spec::parse(saved.at("target").at("spec").get<std::string>());
    require_inductor(options.target);
    options.timeout = experiment.at("seconds");
    options.max_memory = experiment.at("memory_bytes");
    ScriptPlan plan{.command = experiment.at("command"),
                    .directory =
                        fs::absolute(folder) / experiment.at("directory").get<std::string>(),
                    .has_own_caches = experiment.at("has_own_caches")};
    if (const Json& calls = experiment.at("compiled_calls"); !calls.is_null())
      plan.compiled_calls = calls.get<std::vector<size_t>>();
    open_for_reading(plan.directory / plan.command.at(0));

    Progress silent;
    const Options script_options{.most_calls = experiment.at("most_calls")};
    Context context{options, script_options, workers, silent, cancellation};
    Report report = compare_runs(Trial::of_event(plan, experiment.at("event")), context);
    report.model = folder.string();
    for (Finding& finding : report.culprits)
      for (const Json& node : culprit.at("details"))
        finding.nodes.push_back(decode_node(node));
    return report;
  } catch (const Json::exception& error) {
    throw Error("{} is damaged: {}", (folder / "culprit.json").string(), error.what());
  }
}

} // namespace culpa::script
