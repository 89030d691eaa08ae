#include "culpa/backend/worker.h"

#include <csignal>

#include "culpa/support/error.h"

namespace culpa {

// With TMPDIR, whatever a killed compiler leaves behind is removed with the scratch folder. Without
// the timeout, NumPy's idle threads would spin for a tenth of a second on a core that culpa needs.
Worker::Worker(std::string python, const fs::path& program, const std::string& module,
               Scratch& scratch)
    : python_(std::move(python)),
      process_(
          Subprocess::spawn({python_, program.string(), module},
                            {"TMPDIR=" + scratch.folder().string(), "OPENBLAS_THREAD_TIMEOUT=16"},
                            scratch.new_path(".log"))) {}

Worker::~Worker() {
  constexpr double kSecondsToEndChildren = 30;
  // A worker that is still importing does not yet watch its socket.
  process_.signal(SIGTERM);
  process_.stop(kSecondsToEndChildren);
}

void Worker::report_death() const {
  const std::string line = process_.last_line();
  throw Error("the worker in {} ended unexpectedly{}; expected Python 3.10 or later, with NumPy",
              python_, line.empty() ? "" : fmt::format(" ({})", shorten(line, 300)));
}

} // namespace culpa
