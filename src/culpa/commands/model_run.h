// The steps that commands share: all that comes before and after the work on one graph.
#pragma once

#include "culpa/commands/job.h"

namespace culpa {

/// A job on one model that has been loaded.
struct ModelRun {
  /// Its `samples` are all that the user gave, and fit the model.
  Job job;
  /// If two models are compared, this is the reference model.
  LoadedModel model;
  const Host& host;
  Workers& workers;
  Progress& progress;
  /// For the report.
  Strings notes;
  /// The other of two models. The samples may fit this one, and not `model`.
  std::optional<LoadedModel> trial;
  bool do_samples_fit_trial = false;

  HuntContext context() const { return {job.options, workers, progress}; }
  /// Those that the user gave, else the part's example. If empty, inputs are to be made.
  std::vector<Sample> samples_for(const LoadedModel::Part& part) const;
};

/// Starts the back ends, runs `command` on the job's model or on each model of its folder, and
/// writes the report. A job with saved outputs or a reference model is the same for every command.
Report run_on_models(Job job, const Host& host, Progress& progress,
                     const Cancellation& cancellation, Report (*command)(ModelRun&));

/// Runs `command` on each graph of the model, and merges the reports.
Report run_on_graphs(ModelRun& run, Report (*command)(std::shared_ptr<const Model>,
                                                      const std::vector<Sample>&, HuntContext&));

/// Gives `run_one` a job for each model under the folder that `job` names, merges the reports, and
/// groups their culprits by bug. A model that cannot be done is listed. Throws `Error` if none can.
Report run_on_folder(const Job& job, const Frontends& frontends, Progress& progress,
                     const std::function<Report(Job)>& run_one);

/// Adds the samples of the job's input files and data loader to `job.samples`, under the names and
/// in the dtypes of the model's inputs. Throws `Error` unless every sample fits the model.
void load_samples(ModelRun& run);

/// Compares `run.trial` with `run.model`.
Report compare_with_reference_model(ModelRun& run);

// Tensors that were saved elsewhere, or are to be saved.

inline constexpr std::string_view kNeedsOneGraph = "its tensors cannot be saved or loaded by name";

/// Throws `Error` unless the files that the job is to save can be written.
void check_saves(const Job& job, const std::vector<fs::path>& in_use);

/// If the job saves inputs or outputs, runs the reference and saves them. The job's samples become
/// those that ran.
void save_reference(ModelRun& run);

/// Runs the target, and compares its outputs with the saved ones that the job names.
Report check_against_saved(ModelRun& run);

/// Lets a file of bare data take its type from the tensor of `other` that it is to be compared
/// with.
ReadOptions typed_like(ReadOptions options, Sample other, const Graph* graph);

/// Throws `Error` unless the file `path` holds as many samples as the other side.
void require_as_many(size_t actual, size_t expected, const fs::path& path);

} // namespace culpa
