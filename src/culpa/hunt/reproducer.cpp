#include "culpa/hunt/reproducer.h"

#include <fmt/core.h>

#include "culpa/hunt/records.h"
#include "culpa/reproducer/experiment.h"
#include "culpa/support/cancellation.h"

namespace culpa {
namespace {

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

Experiment experiment_of(const Case& example, const Program& program) {
  const Prober& prober = example.prober;
  const Cut& cut = example.cut;
  Experiment experiment{.format = prober.model->format(),
                        .program = program.file.filename().string(),
                        .target = prober.backend->info(),
                        .reference = record(prober.reference->backend()->info()),
                        .precision = prober.standard.precision,
                        .calls = prober.calls,
                        .attempts = prober.attempts,
                        .budget = prober.budget(cut.nodes.size())};
  if (example.finding.kind != Kind::Memory)
    experiment.budget.memory_bytes = prober.lab->options.max_memory;
  for (const Tensor& tensor : cut.feeds())
    experiment.inputs.push_back({program.inputs[experiment.inputs.size()], tensor});
  for (const std::optional<Allowance>& allowance : allowances_of(example)) {
    const size_t k = experiment.outputs.size();
    experiment.outputs.push_back({program.outputs[k], cut.values->at(cut.outputs[k]), allowance});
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
  save(experiment_of(example, program), as_saved(example, finding, program), folder);
}

} // namespace culpa
