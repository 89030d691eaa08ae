#include "culpa/golden/sandbox.h"

#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "culpa/backend/process.h"
#include "culpa/golden/messages.h"
#include "culpa/support/machine.h"

namespace culpa::golden {
namespace {

constexpr char kPrepare = 'p', kLaunch = 'l';
constexpr int kPollMilliseconds = 50;
constexpr double kSecondsToLeave = 10;

bool send_message(const Descriptor& socket, std::string_view message) {
  const size_t size = message.size();
  return send_all(socket, {reinterpret_cast<const char*>(&size), sizeof size}) &&
         send_all(socket, message);
}

/// Gives nothing if the other end has gone, or once `keep_waiting` says no.
std::optional<std::string> receive_message(const Descriptor& socket,
                                           const std::function<bool()>& keep_waiting) {
  const auto fill = [&](char* data, size_t size) {
    while (size > 0) {
      if (pollfd watched{socket.get(), POLLIN, 0}; ::poll(&watched, 1, kPollMilliseconds) <= 0) {
        if (!keep_waiting())
          return false;
        continue;
      }
      const ssize_t count = ::read(socket.get(), data, size);
      if (count == 0 || (count < 0 && errno != EINTR))
        return false;
      data += std::max<ssize_t>(count, 0);
      size -= std::max<ssize_t>(count, 0);
    }
    return true;
  };
  size_t size = 0;
  if (!fill(reinterpret_cast<char*>(&size), sizeof size) || size > physical_memory_bytes())
    return std::nullopt;
  std::string message(size, '\0');
  return fill(message.data(), size) ? std::optional(std::move(message)) : std::nullopt;
}

void serve(const Descriptor& socket, Executor& executor) {
  while (const std::optional<std::string> request = receive_message(socket, [] { return true; })) {
    const LaunchRequest order = decode_request(*request);
    Outcome outcome =
        request->back() == kPrepare ? executor.prepare(order) : executor.launch(order);
    std::fflush(nullptr);
    send_message(socket, encode(std::move(outcome)));
  }
}

[[noreturn]] void live_as_child(const Descriptor& socket,
                                const std::function<std::unique_ptr<Executor>()>& make) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // OpenMP and TVM keep a pool of threads for each thread that calls them. The pools of this one
  // were lost in the fork, and a new thread gets new ones.
  std::thread([&] {
    int code = 0;
    try {
      serve(socket, *make());
    } catch (const std::exception&) {
      code = 1;
    }
    std::fflush(nullptr);
    ::_exit(code);
  }).join();
  std::abort();
}

} // namespace

Sandbox::Sandbox(const std::function<std::unique_ptr<Executor>()>& make, const Runtime& runtime,
                 double timeout)
    : runtime_(runtime), timeout_(timeout) {
  auto [ours, theirs] = make_socket_pair();
  std::fflush(nullptr);
  child_ = runtime.fork();
  if (child_ < 0)
    throw Error("cannot start a process for the kernel: {}", std::strerror(errno));
  if (child_ == 0) {
    ours = {};
    live_as_child(theirs, make);
  }
  socket_ = std::move(ours);
}

Sandbox::~Sandbox() {
  ::shutdown(socket_.get(), SHUT_RDWR);
  if (child_ > 0)
    reap(is_busy_ ? 0 : kSecondsToLeave);
}

Outcome Sandbox::prepare(const LaunchRequest& order) { return ask(kPrepare, order); }
Outcome Sandbox::launch(const LaunchRequest& order) { return ask(kLaunch, order); }

Outcome Sandbox::ask(char verb, const LaunchRequest& order) {
  const Clock::time_point start = Clock::now();
  bool is_late = false;
  const auto keep_waiting = [&] {
    runtime_.poll();
    // A process that the kernel started can hold the socket open after the child has died.
    siginfo_t death{};
    ::waitid(P_PID, child_, &death, WEXITED | WNOHANG | WNOWAIT);
    is_late = seconds_since(start) > timeout_;
    return !is_late && death.si_pid == 0;
  };
  is_busy_ = true;
  send_message(socket_, encode(order) + verb);
  if (const std::optional<std::string> reply = receive_message(socket_, keep_waiting)) {
    is_busy_ = false;
    try {
      return decode_outcome(*reply);
    } catch (const Error& error) {
      return {Outcome::End::Crash, error.what()};
    }
  }
  const int code = reap(is_late ? 0 : kSecondsToLeave);
  runtime_.poll(); // Ctrl-C reaches the child too, and is no crash.
  const std::string_view who = verb == kPrepare ? "Its compiler" : "It";
  if (is_late)
    return {Outcome::End::Timeout, fmt::format("{} gave no result in {:g} s.", who, timeout_)};
  return {Outcome::End::Crash, fmt::format("{} {}.", who, describe_exit(code))};
}

int Sandbox::reap(double patience) {
  const Clock::time_point start = Clock::now();
  int status = 0;
  while (::waitpid(child_, &status, WNOHANG) == 0) {
    if (seconds_since(start) >= patience)
      ::kill(child_, SIGKILL);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  child_ = 0;
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

} // namespace culpa::golden
