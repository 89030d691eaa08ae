// Tensors that were saved elsewhere, or are to be saved.
#pragma once

#include "culpa/commands/model_run.h"

namespace culpa {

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
