#include "culpa/commands/model_run.h"
#include "culpa/conversion/conversion.h"
#include "culpa/hunt/hunt.h"

namespace culpa {
namespace {

Report check_against_source(ModelRun& run) {
  const Job& job = run.job;
  const LoadedModel converted = run.host.frontends.for_model(job.model).load({job.model});
  HuntContext context = run.context();
  return check_conversion(*converted.parts.front().model, *run.model.parts.front().model,
                          job.expected.string(), job.samples, context);
}

} // namespace

Report run_check(Job job, const Host& host, Progress& progress, const Cancellation& cancellation) {
  return run_on_models(std::move(job), host, progress, cancellation, [](ModelRun& run) {
    if (run.job.against == Job::Against::SavedOutputs)
      return check_against_saved(run);
    if (run.job.against == Job::Against::SourceModel)
      return check_against_source(run);
    return run_on_graphs(run, check);
  });
}

} // namespace culpa
