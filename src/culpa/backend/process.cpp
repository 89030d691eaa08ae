#include "culpa/backend/process.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <map>

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include "culpa/support/error.h"

namespace culpa {
namespace {

constexpr int kControlDescriptor = 3;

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

size_t page_bytes() { return ::sysconf(_SC_PAGESIZE); }

/// The folders in /proc of the members of a process group.
std::vector<fs::path> group_of(pid_t leader) {
  std::vector<fs::path> members;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", ignored)) {
    const std::optional<double> pid = parse_number(entry.path().filename().string());
    if (pid && ::getpgid(static_cast<pid_t>(*pid)) == leader)
      members.push_back(entry.path());
  }
  return members;
}

} // namespace

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error("cannot make a socket for a worker: {}", std::strerror(errno));
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    throw Error("cannot make a pipe for a worker: {}", std::strerror(errno));
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool send_descriptors(const Descriptor& socket, std::span<const int> descriptors) {
  char byte = 0;
  iovec payload{&byte, 1};
  std::vector<char> control(CMSG_SPACE(descriptors.size_bytes()));
  msghdr message{};
  message.msg_iov = &payload;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  auto* header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
  std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  while (::sendmsg(socket.get(), &message, MSG_NOSIGNAL) < 0)
    if (errno != EINTR)
      return false;
  return true;
}

bool send_all(const Descriptor& socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR)
      return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

pid_t spawn(Strings arguments, const Strings& extra_environment, const Descriptor& control,
            const fs::path& log) {
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, control.get(), kControlDescriptor);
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
  const int error = ::posix_spawnp(&pid, arguments.front().c_str(), &files, &attributes,
                                   pointers_to(arguments).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0)
    throw Error("cannot start {}: {}; expected a Python interpreter", arguments.front(),
                std::strerror(error));
  return pid;
}

size_t resident_bytes(pid_t pid) {
  size_t pages = 0;
  for (const fs::path& process : group_of(pid)) {
    size_t total = 0, resident = 0, mapped = 0;
    if (std::ifstream(process / "statm") >> total >> resident >> mapped)
      pages += resident - std::min(resident, mapped);
  }
  return pages * page_bytes();
}

std::string describe_exit(int code) {
  static const std::map<int, std::string_view> kNames = {
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGILL, "SIGILL"},
      {SIGKILL, "SIGKILL"}, {SIGSEGV, "SIGSEGV"}, {SIGTERM, "SIGTERM"}, {SIGTRAP, "SIGTRAP"}};
  if (code >= 0)
    return fmt::format("exited with {}", code);
  const auto name = kNames.find(-code);
  return name == kNames.end() ? fmt::format("died of signal {}", -code)
                              : fmt::format("died of {}", name->second);
}

} // namespace culpa
