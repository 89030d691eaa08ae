#include "culpa/job/job.h"

#include "culpa/backend/catalog.h"
#include "culpa/hunt/hunt.h"
#include "culpa/hunt/reference.h"
#include "culpa/job/output_folder.h"
#include "culpa/job/subject.h"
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

Report hunt_parts(const Subject& subject, HuntJob& job, Workers& workers, Progress& progress) {
  const InputRecipe& recipe = job.options.recipe;
  const bool wants_new_inputs =
      !recipe.shapes.empty() || !recipe.ranges.empty() || recipe.iterations > 1;
  std::optional<Report> all;
  for (const Subject::Part& part : subject.parts) {
    const bool takes_example = job.samples.empty() && part.example && !wants_new_inputs;
    Lab lab{job.options, workers, progress};
    Report report =
        hunt(part.model, takes_example ? std::vector<Sample>{*part.example} : job.samples, lab);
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

/// Runs `job` with the folder to write into, which is empty if `out` is.
Report with_output(const fs::path& out, const std::vector<fs::path>& in_use,
                   const std::function<Report(const fs::path&)>& job) {
  const Clock::time_point start = Clock::now();
  try {
    std::optional<OutputFolder> folder;
    if (!out.empty())
      folder.emplace(out, in_use);
    Report report = job(folder ? folder->staging() : fs::path());
    report.seconds = seconds_since(start);
    if (folder) {
      folder->write(report);
      folder->commit();
    }
    return report;
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot use {}: {}", error.path1().string(), error.code().message());
  }
}

} // namespace

Report run_hunt(HuntJob job, const Host& host, Progress& progress,
                const Cancellation& cancellation) {
  std::vector<fs::path> in_use = job.input_files;
  if (!job.model.empty())
    in_use.emplace_back(job.model);
  return with_output(job.options.out, in_use, [&](const fs::path& staging) {
    job.options.staging = staging;
    Workers workers(cancellation, host.python);
    // Started now, so that they import their frameworks while the model loads.
    const std::string format = format_of(job);
    workers.open(job.options.target, format);
    workers.open(job.options.reference.value_or(workers.authorities(format).front().spec), format);
    progress.begin("Loading the model");
    const Subject subject = load_subject(job, host);

    const bool is_isolated = format != "torch" || can_travel(subject, job.options, workers);
    if (!is_isolated) {
      workers.stop_isolating(host.local_sessions);
      job.options.jobs = 1;
    }
    Report report = hunt_parts(subject, job, workers, progress);
    report.isolated = is_isolated;
    if (!is_isolated)
      report.notes.emplace_back(
          "The back ends were not isolated: they ran in this process, since a custom op or "
          "a function could not reach a worker. A crash or a hang would have ended the hunt.");
    report.model = job.name.empty() ? job.model : job.name;
    return report;
  });
}

Report run_replay(const ReplayJob& job, const Host& host, const Cancellation& cancellation) {
  return with_output(job.out, {job.folder}, [&](const fs::path&) {
    Workers workers(cancellation, host.python);
    return replay(job.folder, job.target, workers);
  });
}

Report run_watch(const WatchJob& job, const Host& host) {
  if (!host.run_script)
    throw Error("this build cannot run a script; expected the culpa command of the Python package");
  open_for_reading(job.command.front());
  const auto watch =
      std::make_shared<Watch>(job.options, std::vector<fs::path>{job.command.front()});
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
