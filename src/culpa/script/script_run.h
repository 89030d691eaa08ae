#pragma once

#include "culpa/script/event.h"
#include "culpa/script/script.h"

namespace culpa::script {

/// How one run of a script goes. The defaults are the user's own run.
struct ScriptPlan {
  /// The script and its arguments.
  Strings command;
  fs::path directory;
  /// It records its ops, so that noise can be measured.
  bool is_reference = false;
  /// If set, the calls that are not among these run in eager.
  std::optional<std::vector<size_t>> compiled_calls;
  /// One of PyTorch's back ends, in place of the script's.
  std::string stage;
  Strings switches;
  /// It finds no graph that another run has cached, and no other run finds its graphs.
  bool has_own_caches = false;
  /// If not zero, it compiles nothing, and keeps the graphs from that call on for probes.
  size_t capture_from = 0;

  /// The same script with no compiling.
  ScriptPlan eager() const { return {command, directory, false, std::vector<size_t>()}; }
};

/// How long a run may take to reach an event of the reference.
double allowed_seconds(const Event& expected, const HuntOptions& options);

/// One process that runs the script. It is stopped at an event except while it advances.
class ScriptRun {
public:
  /// What a run other than the reference is told of the event that it is to reach.
  struct Expectation {
    const Event* event = nullptr;
    bool wants_values = true;
    /// How long to wait first, so that what the script prints of its timing changes.
    double delay = 0;
  };

  ScriptRun(Context& context, const ScriptPlan& plan);
  /// Has no script, and only serves the requests for subgraphs, in this very process.
  ScriptRun(Context& context, std::unique_ptr<Channel> channel, Intercept intercept)
      : context_(context), channel_(std::move(channel)), local_intercept_(std::move(intercept)) {}

  /// Runs to the next event, from the values of `adopted` if that is given.
  Event advance(const Expectation& expectation, const Event* adopted = nullptr);
  /// Sends a request that is answered with an event, as that to run a subgraph is.
  Event observe(nlohmann::json request, const Expectation& expectation);
  bool is_alive() const { return channel_ != nullptr; }
  /// Throws `Fault`.
  nlohmann::json ask(const nlohmann::json& request);

  /// Gives some values of this run's latest event again, for their noise. A wide rerun is in
  /// float64.
  std::optional<std::vector<Tensor>> rerun(const Strings& labels, RerunPlan plan, bool is_wide);
  /// Is an `Intercept` for those reruns.
  void intercept(const ChooseAnswer& choose, const std::function<void()>& run);

  /// What the script has written to standard output. Requires that it has ended.
  std::string printed() const;

private:
  Context& context_;
  Program printed_;
  /// Null once the process has died.
  std::unique_ptr<Channel> channel_;
  Intercept local_intercept_;
  /// Set while the reruns are to show their open ops.
  const ChooseAnswer* choose_ = nullptr;
};

} // namespace culpa::script
