#pragma once

#include "culpa/script/trial.h"

namespace culpa::script {

/// Searches the graphs of a failing event. The script's own process, stopped at that event,
/// compiles each subgraph; it is started anew after a crash.
class OpSearch {
public:
  /// Gives a run that has captured the graphs, or null if none can.
  using StartServer = std::function<std::shared_ptr<ScriptRun>()>;

  /// `stage` is the back end to probe, or empty for the script's own.
  OpSearch(StartServer start, Difference failure, bool with_gradients, const std::string& stage,
           Context& context);

  /// The fewest ops that fail alone as the event does. Empty if no graph does.
  std::vector<NodeRecord> find();

  // These two require that ops were found.
  /// A few of `others`, and of Inductor's switches, with which the ops pass.
  Strings curing_switches(Strings others);
  /// Writes the ops into `folder` as a script, program.py. False if they cannot be written.
  /// Inline inputs are seeded ones if they are large. Otherwise the real ones go into inputs.pt.
  bool write_program(const fs::path& folder, bool is_inline);

  const Difference& failure() const { return failure_; }
  /// Asks the script's process. Null if it cannot answer.
  nlohmann::json ask(const nlohmann::json& request);

private:
  enum class Outcome : uint8_t { Passes, FailsAlike, Other };
  Outcome probe(const NodeSet& ops, const Strings& switches = {});
  /// Null if the script does not get to the event with its graphs captured.
  ScriptRun* server();
  nlohmann::json about_subgraph(std::string_view action, const NodeSet& ops) const;

  StartServer start_;
  Difference failure_;
  bool with_gradients_;
  Strings stage_switch_;
  Context& context_;
  std::shared_ptr<ScriptRun> server_;
  bool is_unreachable_ = false;
  size_t graph_ = 0;
  NodeSet guilty_;
  /// Whether the ops that failed last draw random numbers.
  bool is_random_ = false;
};

} // namespace culpa::script
