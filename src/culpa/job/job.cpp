#include "culpa/job/job.h"

#include <algorithm>

#include "culpa/backend/catalog.h"
#include "culpa/backend/workers.h"
#include "culpa/finding/json.h"
#include "culpa/hunt/hunt.h"
#include "culpa/hunt/inputs.h"
#include "culpa/hunt/reproducer.h"
#include "culpa/job/output_folder.h"
#include "culpa/onnx/onnx.h"
#include "culpa/support/error.h"
#include "culpa/tensor/npy.h"

namespace culpa {
namespace {

Sample read_sample(const fs::path& path, const Graph& graph) {
  std::map<std::string, DType> dtypes;
  for (const Input& input : graph.inputs())
    dtypes[graph.value(input.value).name] = input.dtype;
  if (lower_case(path.extension().string()) != ".npy")
    return read_npz(path, dtypes);
  if (dtypes.size() != 1)
    throw Error(
        "{} holds one array, but the model has {}; expected an .npz file with an array for each",
        path.string(), counted(dtypes.size(), "input"));
  return {{dtypes.begin()->first, read_npy(path, dtypes.begin()->second)}};
}

/// Reads the model and the job's input files, and checks that they fit.
std::shared_ptr<const Model> load_onnx(HuntJob& job) {
  std::shared_ptr<const Model> model = onnx::read_model(job.model);
  Strings origins(job.samples.size(), "`inputs`");
  for (const fs::path& path : job.input_files) {
    job.samples.push_back(read_sample(path, model->graph()));
    origins.push_back(path.string());
  }
  if (!job.samples.empty() && job.samples.front().size() > model->graph().inputs().size()) {
    Strings fed;
    for (const NamedTensor& input : job.samples.front())
      fed.push_back(input.name);
    model = onnx::read_model(job.model, fed);
  }
  for (size_t k = 0; k < job.samples.size(); ++k)
    check_sample(model->graph(), job.samples[k], origins[k]);
  return model;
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
      write_file(folder->staging() / "report.json", to_json(report));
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
  in_use.emplace_back(job.model);
  return with_output(job.options.out, in_use, [&](const fs::path& staging) {
    job.options.staging = staging;
    Workers workers(cancellation, host.python);
    const std::shared_ptr<const Model> model = load_onnx(job);
    Lab lab{job.options, workers, progress};
    Report report = hunt(model, std::move(job.samples), lab);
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

std::vector<BackendStatus> list_backends(const Host& host, const Cancellation& cancellation) {
  Workers workers(cancellation, host.python);
  std::vector<std::shared_ptr<Backend>> backends;
  for (const CatalogEntry& entry : catalog())
    backends.push_back(entry.name == "exec"
                           ? nullptr
                           : workers.open({std::string(entry.name)}, std::string(entry.format)));

  std::vector<BackendStatus> statuses;
  for (const CatalogEntry& entry : catalog()) {
    const std::shared_ptr<Backend>& backend = backends[statuses.size()];
    BackendStatus& status =
        statuses.emplace_back(BackendStatus{std::string(entry.name), std::string(entry.format)});
    try {
      status.version = backend ? backend->info().version : "built in";
    } catch (const Error& error) {
      status.advice = error.what();
    }
  }
  return statuses;
}

} // namespace culpa
