// The operating system's side of a worker.
#pragma once

#include <span>
#include <string>
#include <utility>

#include <sys/types.h>

#include "culpa/support/file.h"
#include "culpa/support/text.h"

namespace culpa {

std::pair<Descriptor, Descriptor> make_socket_pair();
/// The end to read from, and the end to write to.
std::pair<Descriptor, Descriptor> make_pipe();

/// Hands copies of `descriptors` to the process at the other end. False if it has gone.
bool send_descriptors(const Descriptor& socket, std::span<const int> descriptors);
/// False if the other end has gone.
bool send_all(const Descriptor& socket, std::string_view bytes);

/// Starts a program in a process group of its own, so that Ctrl-C reaches only culpa. It gets
/// `control` as descriptor 3, and writes its output to `log`. Throws `Error`.
pid_t spawn(Strings arguments, const Strings& extra_environment, const Descriptor& control,
            const fs::path& log);

/// The memory that a process and the rest of its group hold, without the files that they map.
size_t resident_bytes(pid_t pid);

/// As in "died of SIGSEGV", for an exit code, or for a signal's number negated.
std::string describe_exit(int code);

} // namespace culpa
