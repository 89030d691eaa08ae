// The commands, from a user's files to the report and the output folder. The command line and the
// Python package both make a `Job` with the table in options.h, and run it here.
#pragma once

#include <functional>

#include "culpa/backend/workers.h"
#include "culpa/files/files.h"
#include "culpa/finding/finding.h"
#include "culpa/graph/frontend.h"
#include "culpa/hunt/context.h"
#include "culpa/script/script.h"
#include "culpa/support/cancellation.h"
#include "culpa/watch/watch.h"

namespace culpa {

/// `FindCulprits` is Python's `find_culprits`: a hunt that only locates the culprits.
enum class Command : uint8_t { Hunt, Check, Watch, Diff, Replay, Backends, FindCulprits };

/// What is to be done to a script.
struct WatchJob {
  /// The script, then its arguments.
  Strings command;
  /// The target to run in lockstep. If empty, the kernels that the script launches are checked.
  std::string lockstep;
  /// Whether the script goes on with the lockstep target's results.
  bool target_flows = false;
  /// Whether the script's output goes to standard error, since standard output is taken.
  bool diverts_output = false;
  /// Whether the lockstep target's builds are kept from one run to the next.
  bool cache = true;
  WatchOptions options;
};

/// All that a user asks of one command. The initial value of a field is its option's default.
struct Job {
  /// What the target's results are compared with.
  enum class Against : uint8_t {
    /// The same model on the reference.
    Reference,
    /// The tensors in the file `expected`.
    SavedOutputs,
    /// Another implementation, the model `expected`, on the reference.
    ReferenceModel,
  };

  Command command = Command::Hunt;
  /// A name that a front end recognises, a folder of models, or a script.
  std::string model;
  /// Set in its place for a model that the host holds in memory.
  std::string format;
  /// What the report calls the model, if not by its path.
  std::string name;
  /// Check gradients too.
  bool backward = false;

  std::vector<Sample> samples;
  /// Each file holds one sample or more.
  std::vector<fs::path> input_files;
  /// FILE or FILE:FUNCTION, which yields samples.
  std::string data_loader;
  ReadOptions reading;

  /// Every command takes its target, its tolerances and its output folder from here.
  HuntOptions options;
  /// The target is an object in the host's memory, which a worker may be unable to load.
  bool is_target_in_memory = false;
  /// The address of a Ray cluster on which to run the back ends. It may be empty.
  std::string cluster;
  bool no_cache = false;
  /// Zero is no limit.
  double max_seconds = 0;

  Against against = Against::Reference;
  fs::path expected;
  /// Set for a reference model that the host holds in memory. `expected` is then only its name.
  std::string expected_format;
  fs::path save_inputs;
  fs::path save_outputs;
  bool saves_all_values = false;
  CiOptions ci;
  bool json = false;
  bool is_verbose = false;

  /// For the hunt of a script.
  script::Options script;
  /// For `diff`: what is compared with `expected`.
  fs::path actual;
  /// For `replay`.
  fs::path reproducer;
  WatchJob watch;
};

Frontends builtin_frontends();

/// What the program that culpa runs in provides. Python provides all of it.
struct Host {
  /// The interpreter for workers, unless CULPA_PYTHON or a spec names another.
  std::string python = "python3";
  Frontends frontends = builtin_frontends();
  LocalSessions local_sessions;
  /// Runs a script with a hook that hands its calls to the `Watch`.
  std::function<void(const WatchJob&, std::shared_ptr<Watch>)> run_script;
  /// Sees into the reruns of a model that the host holds.
  Intercept intercept;
};

// Each throws `Error` if the job cannot be done.
Report run_hunt(Job job, const Host& host, Progress& progress, const Cancellation& cancellation);
Report run_check(Job job, const Host& host, Progress& progress, const Cancellation& cancellation);
Report run_diff(const Job& job, const Host& host);
Report run_replay(const Job& job, const Host& host, const Cancellation& cancellation);
Report run_watch(const Job& job, const Host& host);

} // namespace culpa
