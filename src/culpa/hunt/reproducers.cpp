#include "culpa/hunt/reproducers.h"

#include <fmt/core.h>

#include "culpa/hunt/records.h"
#include "culpa/hunt/shrink.h"
#include "culpa/reproducer/records.h"
#include "culpa/reproducer/reproducer.h"
#include "culpa/support/cancellation.h"

namespace culpa {
namespace {

bool ends_process(const Outcome& outcome) {
  return outcome.fault && outcome.fault->cause != Fault::Cause::Exception &&
         outcome.fault->cause != Fault::Cause::Rejected;
}

std::vector<std::optional<ErrorBound>> bounds_of(const Case& example) {
  const Prober& prober = example.prober;
  if (prober.context->options.depth != Depth::Compare)
    return std::vector<std::optional<ErrorBound>>(example.cut.outputs.size());
  try {
    return error_bounds(*prober.model, *prober.reference, prober.policy, example.cut);
  } catch (const Cancelled&) {
    // No back end runs any more, but those that showed the bug are at hand.
    std::vector<std::optional<ErrorBound>> known(example.cut.outputs.size());
    for (size_t k = 0; k < example.outcome.evidence.size(); ++k)
      if (example.outcome.evidence[k].judgement.grade == Grade::Fail)
        known[k] = example.outcome.evidence[k].bound;
    return known;
  }
}

Reproducer reproducer_of(const Case& example, const Program& program) {
  const Prober& prober = example.prober;
  const Cut& cut = example.cut;
  Reproducer reproducer{.format = prober.model->format(),
                        .program = program.file.filename().string(),
                        .target = prober.backend->info(),
                        .reference = record(prober.reference->backend()->info()),
                        .precision = prober.policy.coarsest_format(),
                        .calls = prober.retry.calls,
                        .attempts = prober.retry.attempts,
                        .budget = prober.runner().budget(prober.workload(cut.nodes.size())),
                        .ends_process = ends_process(example.outcome),
                        .generators = example.generators};
  if (example.finding.kind != Kind::Memory)
    reproducer.budget.memory_bytes = prober.context->options.max_memory;
  for (const Tensor& tensor : cut.feeds())
    reproducer.inputs.push_back({program.inputs[reproducer.inputs.size()], tensor});
  if (prober.earlier)
    for (const Tensor& tensor : cut.feeds_from(*prober.earlier))
      reproducer.earlier_inputs.push_back(
          {program.inputs[reproducer.earlier_inputs.size()], tensor});
  for (const std::optional<ErrorBound>& bound : bounds_of(example)) {
    const size_t k = reproducer.outputs.size();
    reproducer.outputs.push_back({program.outputs[k], cut.values->at(cut.outputs[k]), bound});
  }
  return reproducer;
}

Finding as_saved(const Case& example, const Finding& finding, const Program& program) {
  Finding saved = finding_of(example.prober.graph(), example.cut, example.outcome);
  saved.kind = finding.kind;
  saved.blame = finding.blame;
  saved.call += example.prober.earlier ? 1 : 0;
  saved.flaky = finding.flaky;
  saved.passes = finding.passes;
  saved.witness = finding.witness;
  saved.anonymous = finding.anonymous;
  if (saved.mismatch)
    saved.mismatch->value =
        program.outputs[example.outcome.worst() - example.outcome.evidence.data()];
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
  return saved;
}

/// `finding` is the culprit as the report has it. The files describe the cut in `example`, which
/// may be smaller. If the example's prober is anonymous, so are they.
Reproduction write_folder(const Case& example, const Finding& finding, const fs::path& folder,
                          bool prefers_files = false) {
  fs::create_directories(folder);
  const Prober& prober = example.prober;
  const Program program = prober.model->save(example.cut, folder, prober.anonymous);
  Reproducer reproducer = reproducer_of(example, program);
  reproducer.prefers_files = prefers_files;
  return save(reproducer, as_saved(example, finding, program), folder, &prober.context->backends);
}

std::string describe_edge(const Cut& cut) {
  Strings types;
  for (const Tensor& tensor : cut.feeds())
    types.push_back(describe(tensor));
  return types.empty() ? "constants" : list_in_words(types);
}

/// Throws `Cancelled`.
void simplify(Case& example, Finding& finding) {
  // These change one call, and would leave it at odds with the earlier one.
  if (example.prober.earlier)
    return;
  // A flaky bug may depend on what a worker's memory held, so that a smaller case fails in no other
  // process.
  if (!finding.flaky && !shrink(example))
    finding.notes.emplace_back(
        "Shrinking stopped at its limit of compiles, so a smaller reproducer may exist.");
  seed_large_values(example);
}

/// Writes `example` into the folder, and the `original` that it was made from within that.
Reproduction write_both(const Case& example, const Case& original, Finding& finding,
                        const fs::path& folder) {
  const fs::path aside = folder.string() + "-original";
  Reproduction shrunk = write_folder(example, finding, folder);
  const auto merit = [](const Reproduction& run) {
    return run.fails != true ? 0 : run.is_harness ? 1 : 2;
  };
  Reproduction unshrunk =
      write_folder(original, finding, aside, /*prefers_files=*/merit(shrunk) == 2);
  if (merit(unshrunk) > merit(shrunk)) {
    fs::remove_all(folder);
    fs::rename(aside, folder);
    finding.notes.emplace_back(
        "The reproducer is not shrunk, since the shrunk one did not fail as a plain script.");
    return unshrunk;
  }
  fs::rename(aside, folder / "original");
  finding.notes.push_back(fmt::format(
      "The reproducer is shrunk to {}; original/ within it has the model's own values{}.",
      describe_edge(example.cut),
      shrunk.fails != unshrunk.fails ? ", but its script did not fail" : ""));
  return shrunk;
}

} // namespace

void write_reproducer(Case& culprit, const std::string& name, bool shrinks) {
  const HuntOptions& options = culprit.prober.context->options;
  Finding& finding = culprit.finding;
  Case example = culprit;
  try {
    if (shrinks)
      simplify(example, finding);
    if (options.anonymize)
      anonymize(example, finding);
  } catch (const Cancelled&) {
    if (options.anonymize) {
      finding.notes.emplace_back("No reproducer was written, since the hunt stopped before it "
                                 "could be made anonymous.");
      return;
    }
  }

  const fs::path folder = options.staging / name;
  const bool keeps_original = example.cut.values != culprit.cut.values && !options.anonymize;
  record(keeps_original ? write_both(example, culprit, finding, folder)
                        : write_folder(example, finding, folder),
         finding);
  if (finding.reproduces == false)
    finding.blame = Blame::Unclear;
  finding.reproducer = name;
  finding.command =
      command_to_run(options.out / name / "repro.py", culprit.prober.backend->info().spec);
}

std::string save_plan(const Case& culprit, const fs::path& folder) {
  const Program program = culprit.prober.model->save(culprit.cut, folder, /*anonymous=*/false);
  return save_plan(reproducer_of(culprit, program), as_saved(culprit, culprit.finding, program),
                   folder);
}

} // namespace culpa
