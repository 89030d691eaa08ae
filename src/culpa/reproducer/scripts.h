// A reproducer's repro.py and issue.md. Python drafts the script, and culpa runs each draft, so
// that it never offers one that it has seen to pass.
#pragma once

#include "culpa/backend/backend.h"
#include "culpa/finding/json.h"
#include "culpa/numerics/error_bound.h"
#include "culpa/support/file.h"
#include "culpa/tensor/seeded_values.h"

namespace culpa {

/// All that the writer needs besides the finding and the files in the folder.
struct ScriptRequest {
  /// The kind of program, and `experiment` as culprit.json has it.
  std::string format;
  const Json& experiment;
  const BackendInfo& target;
  const BackendRecord& reference;
  /// The result that is wrong, if one is, and what it was held to.
  const Tensor* expected = nullptr;
  const ErrorBound* bound = nullptr;
  /// The process dies, hangs or runs out of memory.
  bool ends_process = false;
  std::vector<SeededValues> generators;
  /// It is not the script that the report offers, so large values may stay in their files.
  bool prefers_files = false;
  /// How long one run of a script may take.
  double seconds = 0;

  /// A script that does all as culpa did, for a bug that no plain one shows.
  std::string harness;
  /// What issue.md then shows in its place, if anything, and how to run that.
  std::string shown_for_harness;
  std::string steps_for_harness;
};

/// The JSON from which Python's `_reproducer` writes a script.
std::string plan_script(const ScriptRequest& request, const Finding& finding,
                        const fs::path& folder);

/// What came of running a reproducer.
struct Reproduction {
  /// Unset if it could not be run.
  std::optional<bool> fails;
  /// Why not.
  std::string obstacle;
  bool is_harness = true;
};

/// Writes issue.md, and as repro.py the plainest script that fails as the finding does. With no
/// `backends`, nothing is run, and that is the harness.
Reproduction write_script(const ScriptRequest& request, const Finding& finding,
                          const fs::path& folder, Backends* backends);

inline constexpr std::string_view kDidNotReproduce =
    "The reproducer was run, and did not fail. The bug may not show every time, or may need more "
    "of the program.";

/// Sets the finding's `reproduces`, and adds a note unless the reproducer failed.
void record(const Reproduction& reproduction, Finding& finding);

} // namespace culpa
