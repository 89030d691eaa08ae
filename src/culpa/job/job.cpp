#include "culpa/job/job.h"

#include <algorithm>

#include "culpa/backend/catalog.h"
#include "culpa/conversion/conversion.h"
#include "culpa/hunt/hunt.h"
#include "culpa/hunt/reference.h"
#include "culpa/job/folder.h"
#include "culpa/job/saved.h"
#include "culpa/job/subject.h"
#include "culpa/onnx/onnx.h"
#include "culpa/reproducer/experiment.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// Whether a worker can run what the user's own code takes part in.
bool can_travel(const Subject& subject, const HuntOptions& options, Workers& workers) {
  try {
    if (options.target.name == "function")
      workers.open(options.target, "torch")->info();
    Reference eager(workers.open(workers.authorities("torch").front().spec, "torch"));
    for (const Subject::Part& part : subject.parts)
      if (const Body control = part.model->control(); subject.has_custom_code)
        eager.capture(*control.model, control.samples.front());
    return true;
  } catch (const Fault&) {
    return false;
  } catch (const Error&) {
    return false;
  }
}

bool takes_example(const Subject::Part& part, const HuntJob& job) {
  const InputRecipe& recipe = job.options.recipe;
  const bool wants_new_inputs =
      !recipe.shapes.empty() || !recipe.ranges.empty() || recipe.iterations > 1;
  return job.samples.empty() && part.example && !wants_new_inputs;
}

Report hunt_parts(const Subject& subject, HuntJob& job, Workers& workers, Progress& progress) {
  std::optional<Report> all;
  for (const Subject::Part& part : subject.parts) {
    Lab lab{job.options, workers, progress};
    Report report =
        hunt(part.model,
             takes_example(part, job) ? std::vector<Sample>{*part.example} : job.samples, lab);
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

/// Importing a framework takes seconds, so that is left for one that pip does not know by its usual
/// name.
std::string version_of(const CatalogEntry& entry, Workers& workers) {
  try {
    return workers.open({"packages", {{"names", std::string(entry.packages)}}}, "")->info().version;
  } catch (const Error&) {
    return workers.open({std::string(entry.name)}, std::string(entry.format))->info().version;
  }
}

/// Checks one graph against something other than itself on the reference, or saves its values.
Report use_other_files(const Subject& subject, HuntJob& job, const Host& host, Workers& workers,
                       Progress& progress) {
  if (subject.parts.size() > 1)
    throw Error("the model is {} graphs, so its tensors cannot be saved or loaded by name",
                subject.parts.size());
  const auto& [model, example] = subject.parts.front();
  if (takes_example(subject.parts.front(), job))
    job.samples = {*example};
  Lab lab{job.options, workers, progress};
  if (!job.load_outputs.empty())
    return check_against_saved(job, *model, host, lab);

  const bool saves = !job.save_inputs.empty() || !job.save_outputs.empty();
  const Strings notes = saves ? save_reference(job, *model, lab) : Strings();
  Report report = job.reference_model.empty()
                      ? hunt_parts(subject, job, workers, progress)
                      : check_conversion(*onnx::read_model(job.model), *model,
                                         job.reference_model.string(), job.samples, lab);
  for (const std::string& note : notes)
    if (std::ranges::count(report.notes, note) == 0)
      report.notes.push_back(note);
  return report;
}

/// For a conversion the subject is its source, which the inputs are made for.
Subject load_subject_or_source(HuntJob& job, const Host& host) {
  if (job.reference_model.empty())
    return load_subject(job, host);
  HuntJob source = job;
  source.model = job.reference_model.string();
  if (format_of(job) != "onnx" || format_of(source) != "onnx")
    throw Error("--reference-model compares two ONNX models; expected no PyTorch model");
  Subject subject = load_subject(source, host);
  job.samples = std::move(source.samples);
  return subject;
}

Report hunt_model(HuntJob job, const Host& host, Workers& workers, Progress& progress) {
  // Started now, so that they import their frameworks while the model loads.
  const std::string format = format_of(job);
  workers.open(job.options.target, format);
  if (job.load_outputs.empty())
    workers.open(job.options.reference.value_or(workers.authorities(format).front().spec), format);
  progress.begin("Loading the model");
  const Subject subject = load_subject_or_source(job, host);

  const bool is_isolated = format != "torch" || can_travel(subject, job.options, workers);
  if (!is_isolated) {
    workers.stop_isolating(host.local_sessions);
    job.options.jobs = 1;
    job.options.overlaps = false;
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
  return deliver(job.options.out, job.ci, in_use, [&](const fs::path& staging) {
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
  return deliver(job.out, job.ci, {job.folder}, [&](const fs::path&) {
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

std::vector<BackendStatus> list_backends(const Host& host, const Cancellation& cancellation) {
  Workers workers(cancellation, host.python);
  std::vector<BackendStatus> statuses;
  for (const CatalogEntry& entry : catalog()) {
    if ((entry.format != "onnx" && entry.format != "torch") || entry.name == "function")
      continue;
    BackendStatus& status =
        statuses.emplace_back(BackendStatus{std::string(entry.name), std::string(entry.format)});
    try {
      status.version = entry.packages.empty() ? "built in" : version_of(entry, workers);
    } catch (const Error& error) {
      status.advice = error.what();
    }
  }
  return statuses;
}

} // namespace culpa
