#include "culpa/hunt/hunt.h"

#include "culpa/commands/model_run.h"

namespace culpa {

Report run_hunt(Job job, const Host& host, Progress& progress, const Cancellation& cancellation) {
  job.options.explain = job.command != Command::FindCulprits;
  return run_on_models(std::move(job), host, progress, cancellation, [](ModelRun& run) {
    // Saved outputs are those of the whole model, so no subgraph could be compared with them.
    return run.job.against == Job::Against::SavedOutputs ? check_against_saved(run)
                                                         : run_on_graphs(run, hunt);
  });
}

} // namespace culpa
