#include "culpa/hunt/hunt.h"

#include "culpa/commands/model_run.h"

namespace culpa {
namespace {

Report hunt_script(Job job, const Host& host, Progress& progress,
                   const Cancellation& cancellation) {
  return run_and_report(job.options.out, job.ci, {job.model}, [&](const fs::path& staging) {
    job.options.staging = staging;
    Workers workers(cancellation, host.python);
    script::Context context{job.options, job.script, workers, progress, cancellation};
    return script::hunt(job.model, context);
  });
}

} // namespace

Report run_hunt(Job job, const Host& host, Progress& progress, const Cancellation& cancellation) {
  if (job.command == Command::Hunt && script::names_a_script(job.model))
    return hunt_script(std::move(job), host, progress, cancellation);
  job.options.explain = job.command != Command::FindCulprits;
  return run_on_models(std::move(job), host, progress, cancellation,
                       [](ModelRun& run) { return run_on_graphs(run, hunt); });
}

} // namespace culpa
