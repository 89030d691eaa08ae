// A reproducer is a folder: a program, its inputs, the expected values and their noise,
// culprit.json, repro.py and issue.md.
#pragma once

#include "culpa/reproducer/scripts.h"

namespace culpa {

inline constexpr int kCulpritFormat = 1;

/// All that it takes to run a saved program and judge it.
struct Reproducer {
  struct Output {
    std::string name;
    Tensor expected;
    /// Unset if it cannot be judged.
    std::optional<ErrorBound> bound;
  };

  /// The kind of program, and its file within the folder.
  std::string format;
  std::string program;
  BackendInfo target;
  BackendRecord reference;
  DType precision = DType::Float64;
  NamedTensors inputs;
  /// If there are any, the program is compiled for these and called on them first.
  NamedTensors earlier_inputs;
  std::vector<Output> outputs;
  /// How often it is run after each compile, and how often it is compiled.
  size_t calls = 1;
  size_t attempts = 1;
  Budget budget;
  /// These three are as in `ScriptRequest`.
  bool ends_process = false;
  std::vector<SeededValues> generators;
  bool prefers_files = false;
};

/// Writes all but the program, which is in `folder` already, and runs the script in `backends`, if
/// there are any.
Reproduction save(const Reproducer& reproducer, const Finding& finding, const fs::path& folder,
                  Backends* backends);
/// Writes only the arrays, and gives the plan from which Python writes a script.
std::string save_plan(const Reproducer& reproducer, const Finding& finding, const fs::path& folder);

/// The `model_format` of a folder whose program is a script that calls `torch.compile`.
inline constexpr std::string_view kScriptFormat = "script";
/// What the writer calls such a script if _script/program.py wrote it, around one function.
inline constexpr std::string_view kFunctionFormat = "function";
/// Writes the culprit.json of such a folder.
void save_script_culprit(const ScriptRequest& request, const Finding& finding,
                         const fs::path& folder);

/// As culprit.json has them.
Json encode(const Limits& limits);
/// The shell command that runs a reproducer's script in the target's environment.
std::string command_to_run(const fs::path& script, const Spec& target);
/// Throws `Error` unless this culpa can read the culprit.json that is `saved` in `folder`.
void require_known_format(const Json& saved, const fs::path& folder);

/// Runs a saved culprit again, on `target` or else on the back end that it was found on.
Report replay(const fs::path& folder, const std::optional<Spec>& target, Backends& backends);

} // namespace culpa
