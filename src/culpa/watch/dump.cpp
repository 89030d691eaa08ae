#include "culpa/watch/dump.h"

#include <fmt/core.h>

#include "culpa/backend/registry.h"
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

void write_dump(CallCheck& check, const Finding& finding, const RunInfo& run,
                const fs::path& folder) {
  const Call& call = check.call();
  fs::create_directories(folder);
  const SavedProgram saved = call.save(folder);
  Reproducer reproducer{.format = saved.format,
                        .program = saved.program,
                        .target = run.backend,
                        .reference = run.reference,
                        .precision = call.precision,
                        .budget = kDumpBudget};
  // Only a plug-in needs the source that the run has. A launcher may share the run of another hook.
  if (const BackendEntry* entry = find_built_in(saved.target.name, saved.format))
    reproducer.target = {.spec = saved.target,
                         .options = saved.target.own_options(),
                         .version = run.target.version,
                         .source = entry->source()};
  for (const Tensor& input : call.inputs)
    reproducer.inputs.push_back({fmt::format("input {}", reproducer.inputs.size()), input});
  for (size_t k = 0; k < call.expected.size(); ++k) {
    const bool is_taken = std::ranges::count(call.labels, call.label(k)) > 1;
    reproducer.outputs.push_back(
        {is_taken ? fmt::format("{} ({})", call.label(k), k) : call.label(k), call.expected[k],
         check.bound(k)});
  }
  save(reproducer, finding, folder);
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
    const fs::path folder =
        store_(name, [&](const fs::path& into) { write_dump(check, finding, run, into); });
    finding.reproducer = name;
    finding.command = "python " + shell_word((folder / "repro.py").string());
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    // The program that is watched must not die of a full disk.
    return fmt::format("It could not be dumped: {}", error.what());
  }
}

} // namespace culpa
