#include "culpa/backend/worker.h"

#include <array>
#include <csignal>

#include <sys/wait.h>

#include "culpa/backend/process.h"
#include "culpa/support/error.h"

namespace culpa {

Worker::Worker(std::string python, const fs::path& program, const std::string& module,
               Scratch& scratch)
    : python_(std::move(python)), log_(scratch.new_path(".log")) {
  auto [ours, theirs] = make_socket_pair();
  control_ = std::move(ours);
  // Whatever a killed compiler leaves in its temporary folder goes with ours.
  // NumPy's idle threads would spin for a tenth of a second, on a core that the other side needs.
  const Strings environment = {"TMPDIR=" + scratch.folder().string(), "ORT_DISABLE_TELEMETRY=1",
                               "OPENBLAS_THREAD_TIMEOUT=16"};
  pid_ = spawn({python_, program.string(), module}, environment, theirs, log_);
}

Worker::~Worker() {
  control_ = {};
  // This also ends one that is still importing, and does not yet watch its socket.
  ::killpg(pid_, SIGTERM);
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

Worker::Connection Worker::fork() {
  auto [messages, their_messages] = make_socket_pair();
  // Not a socket: tools open /dev/stdout, which a socket does not allow.
  auto [output, their_output] = make_pipe();
  if (!send_descriptors(control_, std::array{their_messages.get(), their_output.get()}))
    report_death();
  return {std::move(messages), std::move(output)};
}

void Worker::report_death() const {
  const Strings lines = split(trim(read_file(log_)), '\n');
  throw Error("the worker in {} ended unexpectedly{}; expected Python 3.10 or later, with NumPy",
              python_,
              lines.back().empty() ? "" : fmt::format(" ({})", shorten(lines.back(), 300)));
}

} // namespace culpa
