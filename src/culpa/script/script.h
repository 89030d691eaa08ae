// Hunts `torch.compile` in a script as its user runs it. The script runs once with no compiling and
// once unchanged, in two processes that take turns, and each compiled call is compared between
// them.
#pragma once

#include "culpa/backend/workers.h"
#include "culpa/finding/finding.h"
#include "culpa/hunt/context.h"

namespace culpa::script {

struct Options {
  /// The script's own arguments.
  Strings arguments;
  /// The script is ended after so many compiled calls. Zero is no limit.
  size_t most_calls = 0;
  /// For all the values that are on disk at one time.
  size_t most_recorded_bytes = size_t{8} << 30;
};

inline bool names_a_script(std::string_view name) { return name.ends_with(".py"); }

/// What every run of one hunt shares.
struct Context {
  const HuntOptions& hunt;
  const Options& options;
  Workers& workers;
  Progress& progress;
  const Cancellation& cancellation;

  size_t runs = 0;
  size_t compiles = 0;

  void count_compile() {
    ++compiles;
    progress.advance();
  }
  /// The budget holds the reference's earlier events, one event of each side, and the reruns.
  size_t most_event_bytes() const { return options.most_recorded_bytes / 4; }
};

/// Throws `Error` if the script fails with no compiling.
Report hunt(const fs::path& script, Context& context);

/// Whether a culprit's folder came from the hunt of a script.
bool is_reproducer(const fs::path& folder);
/// Runs such a folder's script again, by default in the environment that it was found in.
Report replay(const fs::path& folder, HuntOptions options, Workers& workers,
              const Cancellation& cancellation);

} // namespace culpa::script
