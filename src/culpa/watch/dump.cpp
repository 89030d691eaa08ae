#include "culpa/watch/dump.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "culpa/backend/workers.h"
#include "culpa/reproducer/reproducer.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

/// A hook has not timed a compile, so these are so long that only a real hang exceeds them.
constexpr Budget kDumpBudget = {.compile_seconds = 900, .run_seconds = 300};

/// About how many bytes the call's dump takes.
size_t dump_size(const Call& call) {
  size_t bytes = 0;
  for (const Tensor& input : call.inputs)
    bytes += input.byte_size();
  for (const Tensor& expected : call.expected)
    bytes += expected.byte_size() + real_count(expected) * sizeof(double);
  return bytes;
}

BackendInfo target_of(const SavedProgram& saved, const RunInfo& run) {
  // A launcher may share the run of another hook, so a run's back end need not be the call's.
  const BackendEntry* entry =
      find_built_in(saved.target.name, saved.format == kFunctionFormat ? "torch" : saved.format);
  if (!entry || run.backend.spec.name == saved.target.name)
    return run.backend;
  return {.spec = saved.target,
          .options = saved.target.own_options(),
          .version = run.target.version,
          .source = entry->source(),
          .plain_calls = saved.plain_calls,
          .packages = entry->packages};
}

/// A whole graph is saved as a script, as the hunt of a script saves its guilty ops.
Reproduction write_function(CallCheck& check, const Finding& finding, const SavedProgram& saved,
                            const RunInfo& run, const fs::path& folder, Backends* backends) {
  const Json experiment = {{"model", saved.program},
                           {"command", Strings{saved.program}},
                           {"directory", "."},
                           {"compiled_calls", nullptr},
                           {"has_own_caches", true},
                           {"most_calls", 0},
                           {"event", 0},
                           {"seconds", kDumpBudget.compile_seconds},
                           {"memory_bytes", 0},
                           {"is_failure_to_run", false}};
  const BackendInfo target = target_of(saved, run);
  const ErrorBound bound = check.bound(check.worst());
  const ScriptRequest request{.format = saved.format,
                              .experiment = experiment,
                              .target = target,
                              .reference = run.reference,
                              .expected = &check.call().expected[check.worst()],
                              .bound = &bound,
                              .seconds = kDumpBudget.compile_seconds};
  save_script_culprit(request, finding, folder);
  return write_script(request, finding, folder, backends);
}

Reproduction write_dump(CallCheck& check, const Finding& finding, const RunInfo& run,
                        const fs::path& folder) {
  const Call& call = check.call();
  fs::create_directories(folder);
  const SavedProgram saved = call.save(folder);
  const Cancellation never;
  std::optional<Workers> workers;
  Backends* const backends = check.grade() == Grade::Fail && !run.python.empty()
                                 ? &workers.emplace(never, run.python)
                                 : nullptr;
  if (saved.format == kFunctionFormat)
    return write_function(check, finding, saved, run, folder, backends);

  Reproducer reproducer{.format = saved.format,
                        .program = saved.program,
                        .target = target_of(saved, run),
                        .reference = run.reference,
                        .precision = call.precision,
                        .budget = kDumpBudget};
  for (const Tensor& input : call.inputs)
    reproducer.inputs.push_back({fmt::format("input {}", reproducer.inputs.size()), input});
  for (size_t k = 0; k < call.expected.size(); ++k) {
    const bool is_taken = std::ranges::count(call.labels, call.label(k)) > 1;
    reproducer.outputs.push_back(
        {is_taken ? fmt::format("{} ({})", call.label(k), k) : call.label(k), call.expected[k],
         check.bound(k)});
  }
  Finding named = finding;
  if (named.mismatch)
    named.mismatch->value = reproducer.outputs[check.worst()].name;
  return save(reproducer, named, folder, backends);
}

} // namespace

std::optional<std::string> Dumper::dump(CallCheck& check, Finding& finding,
                                        const std::string& prefix, const RunInfo& run) {
  std::unique_lock lock(mutex_);
  const std::string name = fmt::format("{}-{}", prefix, ++counts_[prefix]);
  if (!store_ || !check.call().save)
    return std::nullopt;
  const size_t bytes = dump_size(check.call());
  if (bytes_ + bytes > max_bytes_)
    return fmt::format("It is not dumped: its {} bytes would take the dumps past their cap of {}.",
                       bytes, max_bytes_);
  bytes_ += bytes;
  lock.unlock();
  try {
    Reproduction reproduction;
    const fs::path folder = store_(
        name, [&](const fs::path& into) { reproduction = write_dump(check, finding, run, into); });
    record(reproduction, finding);
    finding.reproducer = name;
    finding.command = command_to_run(folder / "repro.py", run.backend.spec);
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    // The program that is watched must not die of a full disk.
    return fmt::format("It could not be dumped: {}", error.what());
  }
}

} // namespace culpa
