#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "culpa/support/file.h"

namespace culpa {

/// Its name, and the extensions that decide which kernels run.
std::string describe_cpu();
std::string describe_system();

/// How many CPUs' worth of time the control groups under `root` allow, rounded up. Unset if they
/// set no limit. `root` is the folder that holds proc/ and sys/.
std::optional<unsigned> cpu_quota(const fs::path& root);
/// The CPUs that this process may run on. Libraries start a thread for each.
unsigned visible_cpus();
/// The same, or the quota of a container if that is lower.
unsigned usable_cpus();

/// The control groups, of version 1 or 2, that limit this process's memory, as in a container.
class MemoryCgroups {
public:
  /// `root` is the folder that holds proc/ and sys/.
  explicit MemoryCgroups(fs::path root);
  static const MemoryCgroups& of_this_process();

  /// The lowest limit in bytes of the process's group and the groups above it. UINT64_MAX if none.
  uint64_t limit() const;
  /// How many processes the kernel has killed for lack of memory: in the nearest group that counts
  /// them, else on the whole machine.
  uint64_t oom_kills() const;

private:
  fs::path root_;
  /// Innermost first.
  std::vector<fs::path> folders_;
};

/// Notices that the kernel has killed a process for lack of memory since this object was made.
class OomWatch {
public:
  explicit OomWatch(const MemoryCgroups& groups = MemoryCgroups::of_this_process())
      : groups_(groups), earlier_kills_(groups.oom_kills()) {}
  bool has_seen_kill() const { return groups_.oom_kills() > earlier_kills_; }

private:
  const MemoryCgroups& groups_;
  uint64_t earlier_kills_;
};

/// Three quarters of the machine's memory, or of the groups' limit if that is lower.
size_t default_memory_limit(const MemoryCgroups& groups);
/// What the user asked for, or for zero, this process's default.
size_t memory_limit(size_t asked);

} // namespace culpa
