#include "culpa/commands/model_run.h"

#include <algorithm>

#include "culpa/finding/verdict.h"
#include "culpa/hunt/evaluator.h"
#include "culpa/script/callable.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"

namespace culpa {
namespace {

void require_gradients(const Frontend& frontend, const std::string& target, const Host& host) {
  if (std::ranges::count(frontend.gradient_targets, target) > 0)
    return;
  Strings able;
  for (const Frontend& each : host.frontends.all())
    for (const std::string& name : each.gradient_targets)
      able.push_back(fmt::format("a {} model and the target {}", each.title, name));
  throw Error("gradients cannot be checked on {}; expected {}", target, join(able, ", or "));
}

const Frontend& frontend_for(const std::string& model, const std::string& format,
                             const Host& host) {
  return format.empty() ? host.frontends.for_model(model) : host.frontends.of_format(format);
}

void load_models(ModelRun& run, const Frontend& frontend, const Frontend& of_reference) {
  const Job& job = run.job;
  LoadRequest request{job.model, job.options.target.name, job.backward};
  if (job.backward)
    require_gradients(frontend, request.target, run.host);
  if (job.against != Job::Against::ReferenceModel) {
    run.model = frontend.load(request);
    return;
  }
  run.model = of_reference.load({.model = job.expected_format.empty() ? job.expected.string() : "",
                                 .role = LoadRequest::Role::Reference});
  request.role = LoadRequest::Role::Trial;
  run.trial = frontend.load(request);
}

/// Throws `Fault` or `Error` if a worker cannot load it.
void try_custom_code(const LoadedModel& model, Workers& workers) {
  if (!model.has_custom_code)
    return;
  const std::string format = model.parts.front().model->format();
  Evaluator reference(
      {workers.open(workers.oracles(format).front().spec, format), Runner::Role::Reference});
  for (const LoadedModel::Part& part : model.parts) {
    const Body control = part.model->control();
    reference.capture(*control.model, control.samples.front());
  }
}

/// Whether workers can load the user's own code: a target in memory, and the model's custom ops.
bool can_use_workers(const ModelRun& run, const std::string& format) {
  try {
    if (run.job.is_target_in_memory)
      run.workers.open(run.job.options.target, format)->info();
    try_custom_code(run.model, run.workers);
    if (run.trial)
      try_custom_code(*run.trial, run.workers);
    return true;
  } catch (const Fault&) {
    return false;
  } catch (const Error&) {
    return false;
  }
}

/// A pass on an exported copy says nothing of the original, with the user's own settings. That is
/// run second, since it cannot be isolated, and a copy that crashes has then been found already.
void check_own_callable(const ModelRun& run, Report& report, const Cancellation& cancellation) {
  const Job& job = run.job;
  const HuntOptions& options = job.options;
  if (!run.model.own_callable || report.verdict == Verdict::Fail || !report.stopped.empty() ||
      job.command == Command::FindCulprits || job.against != Job::Against::Reference)
    return;
  if (options.reference || !job.cluster.empty() || options.target.options.contains("python") ||
      options.target.options.contains("device")) {
    report.notes.emplace_back("Only an exported copy of the model was checked. To check it as you "
                              "compile it, with your own settings, hunt a script that does so.");
    return;
  }
  script::Context context{options, job.script, run.workers, run.progress, cancellation};
  script::check_callable({run.model.own_callable, run.host.intercept, job.backward}, report,
                         context);
}

Report run_on_model(Job job, const Host& host, Workers& workers, Progress& progress,
                    const Cancellation& cancellation, Report (*command)(ModelRun&)) {
  const Frontend& frontend = frontend_for(job.model, job.format, host);
  const Frontend& of_reference =
      job.against == Job::Against::ReferenceModel
          ? frontend_for(job.expected.string(), job.expected_format, host)
          : frontend;
  const std::string& format = frontend.format;
  if (job.options.target.name.empty())
    job.options.target = workers.oracles(format).front().spec;
  // The workers start now, so that they import their frameworks while the model loads.
  workers.open(job.options.target, format);
  if (job.against != Job::Against::SavedOutputs)
    workers.open(job.options.reference.value_or(
                     workers.default_reference(job.options.target, of_reference.format)),
                 of_reference.format);
  progress.begin("Loading the model");
  ModelRun run{std::move(job), {}, host, workers, progress};
  load_models(run, frontend, of_reference);
  load_samples(run);

  const bool is_isolated = can_use_workers(run, format);
  if (!is_isolated) {
    workers.stop_isolating(host.local_sessions);
    run.job.options.jobs = 1;
    run.notes.emplace_back(
        "The back ends were not isolated: they ran in this process, since a custom op or "
        "a function could not reach a worker. A crash or a hang would have ended the hunt.");
  }
  if (run.job.against != Job::Against::SavedOutputs)
    save_reference(run);

  // Saved outputs are those of the whole model, so no subgraph could be compared with them.
  Report report = run.job.against == Job::Against::SavedOutputs ? check_against_saved(run)
                  : run.trial                                   ? compare_with_reference_model(run)
                                                                : command(run);
  check_own_callable(run, report, cancellation);
  for (const std::string& note : run.notes)
    if (std::ranges::count(report.notes, note) == 0)
      report.notes.push_back(note);
  report.isolated = is_isolated;
  report.model = run.job.name.empty() ? run.job.model : run.job.name;
  return report;
}

} // namespace

std::vector<Sample> ModelRun::samples_for(const LoadedModel::Part& part) const {
  const InputOptions& inputs = job.options.inputs;
  const bool wants_new = !inputs.shapes.empty() || !inputs.ranges.empty() || inputs.iterations > 1;
  if (job.samples.empty() && part.example && !wants_new)
    return {*part.example};
  return job.samples;
}

Report run_on_models(Job job, const Host& host, Progress& progress,
                     const Cancellation& cancellation, Report (*command)(ModelRun&)) {
  for (const Spec& spec : {job.options.target, job.options.reference.value_or(Spec())})
    if (job.cluster.empty() && spec.options.contains("resource"))
      throw Error("{} asks for a resource; expected --cluster too", spec.name);
  if (!job.no_cache)
    job.options.cache = cache_folder();
  job.reading.python = host.python;
  job.reading.cancellation = &cancellation;

  std::vector<fs::path> in_use = job.input_files;
  append(in_use, {job.model, job.expected, job.data_loader});
  std::erase(in_use, fs::path());
  return run_and_report(job.options.out, job.ci, in_use, [&](const fs::path& staging) {
    job.options.staging = staging;
    check_saves(job, in_use);
    Workers workers(cancellation, host.python, job.cluster);
    if (!fs::is_directory(job.model))
      return run_on_model(job, host, workers, progress, cancellation, command);
    return run_on_folder(job, host.frontends, progress, [&](Job one) {
      cancellation.check();
      Progress silent;
      return run_on_model(std::move(one), host, workers, silent, cancellation, command);
    });
  });
}

Report run_on_graphs(ModelRun& run, Report (*command)(std::shared_ptr<const Model>,
                                                      const std::vector<Sample>&, HuntContext&)) {
  Report all = report_on_no_parts();
  for (const LoadedModel::Part& part : run.model.parts) {
    HuntContext context = run.context();
    Report report = command(part.model, run.samples_for(part), context);
    run.job.options.first_culprit += report.culprits.size();
    merge(all, std::move(report));
    if (!all.stopped.empty())
      break;
  }
  for (const std::string& reason : run.model.unchecked)
    all.unchecked.push_back({"", reason});
  return all;
}

} // namespace culpa
