// What `hunt` and `check` share: all that comes before and after the work on one graph.
#pragma once

#include "culpa/commands/job.h"

namespace culpa {

/// A job on one model that has been loaded.
struct ModelRun {
  /// Its `samples` are all that the user gave, and fit the model.
  Job job;
  LoadedModel model;
  const Host& host;
  Workers& workers;
  Progress& progress;
  /// For the report.
  Strings notes;

  HuntContext context() const { return {job.options, workers, progress}; }
  /// Those that the user gave, else the part's example. If empty, inputs are to be made.
  std::vector<Sample> samples_for(const LoadedModel::Part& part) const;
};

/// Starts the back ends, runs `command` on the job's model or on each model of its folder, and
/// writes the report.
Report run_on_models(Job job, const Host& host, Progress& progress,
                     const Cancellation& cancellation, Report (*command)(ModelRun&));

/// Runs `command` on each graph of the model, and merges the reports.
Report run_on_graphs(ModelRun& run, Report (*command)(std::shared_ptr<const Model>,
                                                      const std::vector<Sample>&, HuntContext&));

} // namespace culpa
