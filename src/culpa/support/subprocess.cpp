#include "culpa/support/subprocess.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <set>
#include <thread>
#include <utility>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "culpa/support/error.h"

namespace culpa {
namespace {

constexpr int kChildSocket = 3;
/// How often a wait looks at the child's memory and at cancellation.
constexpr int kPollMilliseconds = 25;
constexpr size_t kOutputKept = 4096;

std::vector<char*> pointers_to(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& string : strings)
    pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

Strings environment_with(const Strings& extra) {
  Strings variables = extra;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    if (std::ranges::none_of(extra, [&](const std::string& set) { return set.starts_with(name); }))
      variables.emplace_back(*entry);
  }
  return variables;
}

/// The numbers that name entries of a folder in /proc. None if its process has ended.
std::vector<pid_t> ids_in(const fs::path& folder) {
  std::vector<pid_t> ids;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (const std::optional<uint64_t> id = parse_whole_number(entry->path().filename().string()))
      ids.push_back(static_cast<pid_t>(*id));
  return ids;
}

/// A process, the members of any group that it leads, and the descendants of them all, which may
/// be in groups or sessions of their own.
std::vector<pid_t> family_of(pid_t leader) {
  std::vector<pid_t> family = {leader};
  for (const pid_t pid : ids_in("/proc"))
    if (pid != leader && ::getpgid(pid) == leader)
      family.push_back(pid);
  for (size_t k = 0; k < family.size(); ++k)
    for (const pid_t thread : ids_in(fmt::format("/proc/{}/task", family[k]))) {
      std::ifstream children(fmt::format("/proc/{}/task/{}/children", family[k], thread));
      for (pid_t child = 0; children >> child;)
        if (std::ranges::count(family, child) == 0)
          family.push_back(child);
    }
  return family;
}

/// The memory that a family holds, without the files that it maps.
size_t resident_bytes(pid_t leader) {
  size_t pages = 0;
  for (const pid_t pid : family_of(leader))
    if (size_t total = 0, resident = 0, mapped = 0;
        std::ifstream(fmt::format("/proc/{}/statm", pid)) >> total >> resident >> mapped)
      pages += resident - std::min(resident, mapped);
  return pages * ::sysconf(_SC_PAGESIZE);
}

[[noreturn]] void run_and_exit(const std::function<void(Socket&)>& body, Socket& socket) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // OpenMP and its like keep a pool of threads for each thread that calls them. This thread's pools
  // were lost in the fork, and a new thread gets new ones.
  std::thread([&] {
    int code = 0;
    try {
      body(socket);
    } catch (const std::exception&) {
      code = 1;
    }
    std::fflush(nullptr);
    ::_exit(code);
  }).join();
  std::abort();
}

} // namespace

bool Exit::is_oom_kill() const { return code == -SIGKILL && saw_oom_kill; }

std::string Exit::describe() const {
  constexpr std::pair<int, std::string_view> kNames[] = {
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGILL, "SIGILL"},
      {SIGKILL, "SIGKILL"}, {SIGSEGV, "SIGSEGV"}, {SIGTERM, "SIGTERM"}, {SIGTRAP, "SIGTRAP"}};
  if (is_oom_kill())
    return "was killed by the system for lack of memory";
  if (code >= 0)
    return fmt::format("exited with {}", code);
  for (const auto& [number, name] : kNames)
    if (number == -code)
      return fmt::format("died of {}", name);
  return fmt::format("died of signal {}", -code);
}

Subprocess::Subprocess(Origin origin, pid_t pid, Socket socket, fs::path log, Descriptor output)
    : origin_(origin), pid_(pid), socket_(std::move(socket)), log_(std::move(log)),
      output_(std::move(output)) {}

Subprocess Subprocess::spawn(Strings command, const Strings& extra_environment,
                             const fs::path& log) {
  auto [ours, theirs] = Socket::make_pair(Socket::Framing::Lines);
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, theirs.descriptor(), kChildSocket);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  ::posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);

  Strings environment = environment_with(extra_environment);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, command.front().c_str(), &files, &attributes,
                                   pointers_to(command).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0)
    throw Error("cannot start {}: {}", command.front(), std::strerror(error));
  return {Origin::Spawned, pid, std::move(ours), log};
}

Subprocess Subprocess::fork(const std::function<pid_t()>& make_copy,
                            const std::function<void(Socket&)>& body) {
  auto [ours, theirs] = Socket::make_pair(Socket::Framing::Sized);
  std::fflush(nullptr);
  const pid_t pid = make_copy();
  if (pid < 0)
    throw Error("cannot start a child process: {}", std::strerror(errno));
  if (pid == 0) {
    ::close(ours.descriptor());
    run_and_exit(body, theirs);
  }
  return {Origin::Forked, pid, std::move(ours)};
}

Subprocess Subprocess::request_child() const {
  auto [ours, theirs] = Socket::make_pair(Socket::Framing::Lines);
  // Not a socket: tools open /dev/stdout, which a socket does not allow.
  std::array<int, 2> pipe{};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0)
    throw Error("cannot make a pipe for a child process: {}", std::strerror(errno));
  Descriptor reader(pipe[0]);
  const Descriptor writer(pipe[1]);
  socket_.send_descriptors(std::array{theirs.descriptor(), writer.get()});
  return {Origin::Adopted, 0, std::move(ours), {}, std::move(reader)};
}

Subprocess::Received Subprocess::receive(const Limits& limits) {
  for (double next_check = 0;;) {
    if (std::optional<std::string> message = socket_.take_message())
      return {Status::Message, std::move(*message)};
    const double elapsed = seconds_since(limits.start);
    if (elapsed >= next_check) {
      next_check = elapsed + kPollMilliseconds * 1e-3;
      limits.check_cancellation();
      if (pid_ > 0 && limits.memory_bytes > 0 && resident_bytes(pid_) > limits.memory_bytes)
        return {Status::OverMemory};
    }
    if (limits.seconds > 0 && elapsed > limits.seconds)
      return {Status::OverTime};

    // A process that the child started can hold the socket open after the child has died.
    const bool had_exited = has_exited();
    std::array watched = {pollfd{output_.get(), POLLIN, 0},
                          pollfd{socket_.descriptor(), POLLIN, 0}};
    if (::poll(watched.data(), watched.size(), kPollMilliseconds) < 0)
      continue;
    if (watched[0].revents && !read_some(output_, recent_output_))
      output_ = {};
    recent_output_.erase(0, recent_output_.size() - std::min(recent_output_.size(), kOutputKept));
    if (watched[1].revents ? !socket_.read_more() : had_exited)
      return {Status::Closed};
  }
}

bool Subprocess::has_exited() const {
  if (origin_ == Origin::Adopted)
    return false;
  // WNOWAIT keeps the group's id from being reused before `stop` has signalled it.
  siginfo_t status{};
  return pid_ == 0 || ::waitid(P_PID, pid_, &status, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         status.si_pid != 0;
}

void Subprocess::signal(int number) const {
  if (pid_ > 0)
    ::kill(origin_ == Origin::Forked ? pid_ : -pid_, number);
}

void Subprocess::kill_family() const {
  if (pid_ <= 0)
    return;
  // Once a process has died, its children can no longer be traced to it. So all are stopped first,
  // until none has started another in the meantime.
  std::set<pid_t> family;
  for (bool has_grown = true; std::exchange(has_grown, false);)
    for (const pid_t pid : family_of(pid_))
      if (family.insert(pid).second && ::kill(pid, SIGSTOP) == 0)
        has_grown = true;
  signal(SIGKILL);
  for (const pid_t pid : family)
    ::kill(pid, SIGKILL);
}

void Subprocess::stop(double seconds) {
  // Closing is not enough, since a fork of this process may hold a copy of our end.
  const auto hang_up = [&] { ::shutdown(socket_.descriptor(), SHUT_RDWR); };
  // A child that is given no time must not exit before its family has been found.
  if (seconds > 0)
    hang_up();
  for (const Clock::time_point start = Clock::now();
       seconds_since(start) < seconds && !has_exited();)
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  kill_family();
  hang_up();
  if (origin_ != Origin::Adopted && pid_ > 0) {
    int status = 0;
    while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    record_exit(WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
  }
  pid_ = 0;
}

void Subprocess::record_exit(int code) {
  exit_ = {code, has_seen_oom_kill()};
  pid_ = 0;
}

std::string Subprocess::last_line() const {
  const std::string output = log_.empty() ? recent_output_ : read_file(log_);
  const std::string_view text = trim(output);
  return std::string(text.substr(text.rfind('\n') + 1));
}

} // namespace culpa
