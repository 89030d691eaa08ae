// Whole jobs, from a user's files to the report and the output folder. The command line and the
// Python package both come here.
#pragma once

#include <functional>

#include "culpa/backend/workers.h"
#include "culpa/files/files.h"
#include "culpa/finding/finding.h"
#include "culpa/hunt/context.h"
#include "culpa/support/cancellation.h"
#include "culpa/watch/watch.h"

namespace culpa {

/// What a user's model comes to. A PyTorch model with graph breaks is several graphs.
struct LoadedModel {
  struct Part {
    std::shared_ptr<const Model> model;
    /// The inputs that came with it, if any.
    std::optional<Sample> example;
  };

  std::vector<Part> parts;
  std::vector<Unchecked> unchecked;
  Strings notes;
  /// It uses code, such as a custom op, that may not reach a worker.
  bool has_custom_code = false;
};

struct HuntJob;
struct WatchJob;

/// What the program that culpa runs in provides. Only Python provides more than an interpreter.
struct Host {
  /// The interpreter for workers, unless CULPA_PYTHON or a spec names another.
  std::string python = "python3";
  std::function<LoadedModel(const HuntJob&)> load_torch;
  LocalSessions local_sessions;
  /// Runs the job's script under its tap.
  std::function<void(const WatchJob&, std::shared_ptr<Watch>)> run_script;
};

struct HuntJob {
  /// An ONNX file or a folder of them, a .pt2 file or FILE.py:FUNCTION. Empty for a PyTorch model
  /// that the host holds.
  std::string model;
  /// What the report calls the model, if not by its path.
  std::string name;
  /// Each file is one sample or more.
  std::vector<std::filesystem::path> input_files;
  std::vector<Sample> samples;
  /// If false, the model is only checked.
  bool search = true;
  /// Check gradients too.
  bool backward = false;
  HuntOptions options;
  CiOptions ci;
  /// The address of a Ray cluster on which to run the back ends. It may be empty.
  std::string cluster;

  ReadOptions reading;
  /// FILE or FILE:FUNCTION, which yields samples.
  std::string data_loader;
  /// The model that `model` was converted from. If set, the two are compared.
  fs::path reference_model;
  /// What stands in for the reference.
  fs::path load_outputs;
  fs::path save_inputs;
  fs::path save_outputs;
  bool saves_all_values = false;
};

struct DiffJob {
  fs::path expected;
  fs::path actual;
  /// It may be empty.
  fs::path model;
  ReadOptions reading;
  Tolerances tolerances;
  fs::path out;
  CiOptions ci;
};

struct ReplayJob {
  std::filesystem::path folder;
  std::optional<Spec> target;
  std::filesystem::path out;
  CiOptions ci;
};

struct WatchJob {
  /// The script, then its arguments.
  Strings command;
  /// The target to run in lockstep. If empty, Inductor's kernels are checked.
  std::string lockstep;
  /// Whether the lockstep target's results flow on.
  bool target_flows = false;
  /// Whether the script's output goes to standard error, since standard output is taken.
  bool diverts_output = false;
  /// Whether the lockstep target's builds are kept from one run to the next.
  bool cache = true;
  WatchOptions options;
};

// Each throws `Error` if the job cannot be done.
Report run_hunt(HuntJob job, const Host& host, Progress& progress,
                const Cancellation& cancellation);
Report run_diff(const DiffJob& job, const Host& host);
Report run_replay(const ReplayJob& job, const Host& host, const Cancellation& cancellation);
Report run_watch(const WatchJob& job, const Host& host);

} // namespace culpa
