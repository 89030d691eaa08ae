#include "culpa/commands/job.h"

#include <algorithm>

#include "culpa/commands/folder.h"
#include "culpa/commands/loaded_model.h"
#include "culpa/commands/saved.h"
#include "culpa/conversion/conversion.h"
#include "culpa/frontends/onnx/onnx.h"
#include "culpa/hunt/evaluator.h"
#include "culpa/hunt/hunt.h"
#include "culpa/reproducer/reproducer.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// Whether a worker can run what the user's own code takes part in.
bool can_travel(const LoadedModel& subject, const HuntOptions& options, Workers& workers) {
  try {
    if (options.target.name == "function")
      workers.open(options.target, "torch")->info();
    Evaluator eager(
        {workers.open(workers.oracles("torch").front().spec, "torch"), Runner::Role::Reference});
    for (const LoadedModel::Part& part : subject.parts)
      if (const Body control = part.model->control(); subject.has_custom_code)
        eager.capture(*control.model, control.samples.front());
    return true;
  } catch (const Fault&) {
    return false;
  } catch (const Error&) {
    return false;
  }
}

bool takes_example(const LoadedModel::Part& part, const HuntJob& job) {
  const InputOptions& recipe = job.options.inputs;
  const bool wants_new_inputs =
      !recipe.shapes.empty() || !recipe.ranges.empty() || recipe.iterations > 1;
  return job.samples.empty() && part.example && !wants_new_inputs;
}

Report hunt_parts(const LoadedModel& subject, HuntJob& job, Workers& workers, Progress& progress) {
  std::optional<Report> all;
  for (const LoadedModel::Part& part : subject.parts) {
    HuntContext context{job.options, workers, progress};
    Report report = (job.search ? hunt : check)(
        part.model, takes_example(part, job) ? std::vector<Sample>{*part.example} : job.samples,
        context);
    job.options.first_culprit += report.culprits.size();
    if (all)
      merge(*all, std::move(report));
    else
      all = std::move(report);
    if (!all->stopped.empty())
      break;
  }
  append(all->unchecked, subject.unchecked);
  return std::move(*all);
}

/// Checks one graph against something other than itself on the reference, or saves its values.
Report use_other_files(const LoadedModel& subject, HuntJob& job, const Host& host, Workers& workers,
                       Progress& progress) {
  if (subject.parts.size() > 1)
    throw Error("the model is {} graphs, so its tensors cannot be saved or loaded by name",
                subject.parts.size());
  const auto& [model, example] = subject.parts.front();
  if (takes_example(subject.parts.front(), job))
    job.samples = {*example};
  HuntContext context{job.options, workers, progress};
  if (!job.load_outputs.empty())
    return check_against_saved(job, *model, host, context);

  const bool saves = !job.save_inputs.empty() || !job.save_outputs.empty();
  const Strings notes = saves ? save_reference(job, *model, context) : Strings();
  Report report = job.reference_model.empty()
                      ? hunt_parts(subject, job, workers, progress)
                      : check_conversion(*onnx::read_model(job.model), *model,
                                         job.reference_model.string(), job.samples, context);
  for (const std::string& note : notes)
    if (std::ranges::count(report.notes, note) == 0)
      report.notes.push_back(note);
  return report;
}

/// For a conversion the subject is its source, which the inputs are made for.
LoadedModel load_model_or_source(HuntJob& job, const Host& host) {
  if (job.reference_model.empty())
    return load_model(job, host);
  HuntJob source = job;
  source.model = job.reference_model.string();
  if (format_of(job) != "onnx" || format_of(source) != "onnx")
    throw Error("--reference-model compares two ONNX models; expected no PyTorch model");
  LoadedModel subject = load_model(source, host);
  job.samples = std::move(source.samples);
  return subject;
}

Report hunt_model(HuntJob job, const Host& host, Workers& workers, Progress& progress) {
  // Started now, so that they import their frameworks while the model loads.
  const std::string format = format_of(job);
  workers.open(job.options.target, format);
  if (job.load_outputs.empty())
    workers.open(job.options.reference.value_or(workers.oracles(format).front().spec), format);
  progress.begin("Loading the model");
  const LoadedModel subject = load_model_or_source(job, host);

  const bool is_isolated = format != "torch" || can_travel(subject, job.options, workers);
  if (!is_isolated) {
    workers.stop_isolating(host.local_sessions);
    job.options.jobs = 1;
  }
  const bool is_plain = job.reference_model.empty() && job.load_outputs.empty() &&
                        job.save_inputs.empty() && job.save_outputs.empty();
  Report report = is_plain ? hunt_parts(subject, job, workers, progress)
                           : use_other_files(subject, job, host, workers, progress);
  append(report.notes, subject.notes);
  report.isolated = is_isolated;
  if (!is_isolated)
    report.notes.emplace_back(
        "The back ends were not isolated: they ran in this process, since a custom op or "
        "a function could not reach a worker. A crash or a hang would have ended the hunt.");
  report.model = job.name.empty() ? job.model : job.name;
  return report;
}

std::vector<fs::path> files_read_by(const HuntJob& job) {
  std::vector<fs::path> files = job.input_files;
  append(files, {job.model, job.reference_model, job.load_outputs, job.data_loader});
  std::erase(files, fs::path());
  return files;
}

} // namespace

Report run_hunt(HuntJob job, const Host& host, Progress& progress,
                const Cancellation& cancellation) {
  for (const Spec& spec : {job.options.target, job.options.reference.value_or(Spec())})
    if (job.cluster.empty() && spec.options.contains("resource"))
      throw Error("{} asks for a resource; expected --cluster ADDRESS too", spec.name);
  const std::vector<fs::path> in_use = files_read_by(job);
  return run_and_report(job.options.out, job.ci, in_use, [&](const fs::path& staging) {
    job.options.staging = staging;
    job.reading.cancellation = &cancellation;
    check_saves(job, in_use);
    Workers workers(cancellation, host.python, job.cluster);
    const auto hunt_one = [&](HuntJob one, Progress& own) {
      cancellation.check();
      return hunt_model(std::move(one), host, workers, own);
    };
    return fs::is_directory(job.model) ? hunt_folder(job, progress, hunt_one)
                                       : hunt_model(job, host, workers, progress);
  });
}

Report run_replay(const ReplayJob& job, const Host& host, const Cancellation& cancellation) {
  return run_and_report(job.out, job.ci, {job.folder}, [&](const fs::path&) {
    Workers workers(cancellation, host.python);
    return replay(job.folder, job.target, workers);
  });
}

Report run_watch(const WatchJob& job, const Host& host) {
  if (!host.run_script)
    throw Error("this build cannot run a script; expected the culpa command of the Python package");
  open_for_reading(job.command.front());
  std::vector<fs::path> in_use = {job.command.front(), job.options.ci.baseline};
  std::erase(in_use, fs::path());
  refuse_to_replace(job.options.ci.junit, "--junit", in_use);
  const auto watch = std::make_shared<Watch>(job.options, in_use);
  host.run_script(job, watch);
  return watch->publish();
}

} // namespace culpa
