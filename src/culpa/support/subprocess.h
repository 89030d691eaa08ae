#pragma once

#include <sys/types.h>

#include "culpa/support/cancellation.h"
#include "culpa/support/machine.h"
#include "culpa/support/socket.h"
#include "culpa/support/text.h"

namespace culpa {

/// How a process ended.
struct Exit {
  /// A signal's number is negated.
  int code = 0;
  /// The kernel was killing processes for lack of memory while this one lived.
  bool saw_oom_kill = false;

  bool is_oom_kill() const;
  /// As in "died of SIGSEGV".
  std::string describe() const;
};

/// A child process, and a socket to it. Destroying this kills the child's family: itself, its
/// process group, and their descendants.
class Subprocess {
public:
  /// Runs a program in a process group of its own, so that Ctrl-C reaches only culpa. It gets the
  /// socket as descriptor 3, and prints to `log`. Messages are lines. Throws `Error`.
  static Subprocess spawn(Strings command, const Strings& extra_environment, const fs::path& log);
  /// Runs `body` in a copy of this process that `make_copy` forks. The copy shares our terminal and
  /// process group, and dies with us. Messages are any bytes. Throws `Error`.
  static Subprocess fork(const std::function<pid_t()>& make_copy,
                         const std::function<void(Socket&)>& body);
  /// Asks this process, a fork server, for a child, by sending it the child's ends of a socket and
  /// of a pipe for its output. If the server has died, that socket is closed. Thread-safe.
  Subprocess request_child() const;

  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess() { stop(); }

  /// For a fork server's child: the id that it reported, and the exit code that the server
  /// reported.
  void adopt(pid_t pid) { pid_ = pid; }
  void record_exit(int code);

  /// What ends a wait. Zero is no limit.
  struct Limits {
    double seconds = 0;
    /// For the whole family.
    size_t memory_bytes = 0;
    /// Called now and then. It throws to end the wait.
    std::function<void()> check_cancellation = [] {};
    Clock::time_point start = Clock::now();
  };
  enum class Status : uint8_t { Message, Closed, OverTime, OverMemory };
  struct Received {
    Status status;
    std::string message;
  };

  void send(std::string_view message) const { socket_.send(message); }
  /// Waits for a message, and meanwhile drains the child's output.
  Received receive(const Limits& limits);

  /// Sends a signal to the child and its group.
  void signal(int number) const;
  /// Closes the socket, gives the child so many seconds to exit, and then kills what is left.
  void stop(double seconds = 0);

  /// Requires that the child has been stopped, or its exit recorded.
  const Exit& exit() const { return exit_; }
  /// Whether the kernel has killed any process here for lack of memory since the child started.
  bool has_seen_oom_kill() const { return pid_ > 0 && oom_watch_.has_seen_kill(); }
  /// The last line that the child printed.
  std::string last_line() const;

private:
  enum class Origin : uint8_t { Spawned, Forked, Adopted };
  Subprocess(Origin origin, pid_t pid, Socket socket, fs::path log = {}, Descriptor output = {});
  bool has_exited() const;
  void kill_family() const;

  Origin origin_;
  /// Zero before adoption, after the exit, and for a child on another machine.
  pid_t pid_;
  Socket socket_;
  fs::path log_;
  Descriptor output_;
  std::string recent_output_;
  OomWatch oom_watch_;
  Exit exit_;
};

} // namespace culpa
