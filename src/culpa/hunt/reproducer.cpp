#include "culpa/hunt/reproducer.h"

#include <fmt/core.h>

#include "culpa/hunt/records.h"
#include "culpa/reproducer/reproducer.h"
#include "culpa/support/cancellation.h"

namespace culpa {
namespace {

std::vector<std::optional<ErrorBound>> bounds_of(const Case& example) {
  const Prober& prober = example.prober;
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
  Reproducer experiment{.format = prober.model->format(),
                        .program = program.file.filename().string(),
                        .target = prober.backend->info(),
                        .reference = record(prober.reference->backend()->info()),
                        .precision = prober.policy.precision,
                        .calls = prober.retry.calls,
                        .attempts = prober.retry.attempts,
                        .budget = prober.runner().budget(prober.workload(cut.nodes.size()))};
  if (example.finding.kind != Kind::Memory)
    experiment.budget.memory_bytes = prober.context->options.max_memory;
  for (const Tensor& tensor : cut.feeds())
    experiment.inputs.push_back({program.inputs[experiment.inputs.size()], tensor});
  for (const std::optional<ErrorBound>& bound : bounds_of(example)) {
    const size_t k = experiment.outputs.size();
    experiment.outputs.push_back({program.outputs[k], cut.values->at(cut.outputs[k]), bound});
  }
  return experiment;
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
  const Program program = prober.model->save(example.cut, folder, prober.anonymous);
  save(reproducer_of(example, program), as_saved(example, finding, program), folder);
}

} // namespace culpa
