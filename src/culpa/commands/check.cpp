#include "culpa/commands/model_run.h"
#include "culpa/hunt/hunt.h"

namespace culpa {

Report run_check(Job job, const Host& host, Progress& progress, const Cancellation& cancellation) {
  return run_on_models(std::move(job), host, progress, cancellation,
                       [](ModelRun& run) { return run_on_graphs(run, check); });
}

} // namespace culpa
