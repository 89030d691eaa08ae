#include "culpa/support/machine.h"

#include <algorithm>
#include <climits>
#include <fstream>
#include <thread>

#include <fmt/core.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "culpa/support/append.h"
#include "culpa/support/text.h"

namespace culpa {
namespace {

/// None if the file is missing.
Strings lines_of(const fs::path& path) {
  std::ifstream file(path);
  Strings lines;
  for (std::string line; std::getline(file, line);)
    lines.push_back(line);
  return lines;
}

/// The number that follows `key` at the start of a line. Unset for "max", which means no limit.
std::optional<uint64_t> number_in(const fs::path& path, std::string_view key = "") {
  for (const std::string& line : lines_of(path))
    if (line.starts_with(key))
      return parse_whole_number(line.substr(key.size()));
  return std::nullopt;
}

/// The folders of this process's control groups for one controller, innermost first.
std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  const Strings mounts = lines_of(root / "proc/self/mountinfo");
  // Each line is ID:CONTROLLERS:GROUP. Version 2 names no controllers.
  for (const std::string& line : lines_of(root / "proc/self/cgroup")) {
    const Strings parts = split(line, ':');
    if (parts.size() < 3 || !(parts[1].empty() || contains_word(parts[1], controller)))
      continue;
    const fs::path group = join({parts.begin() + 2, parts.end()}, ":");
    for (const std::string& mount : mounts) {
      // A container mounts only its own part of the hierarchy. Field 3 is that part, and 4 is
      // where.
      const Strings fields = split(mount, ' ');
      const bool is_its_hierarchy = parts[1].empty() ? contains(mount, " - cgroup2 ")
                                                     : contains(mount, " - cgroup ") &&
                                                           contains_word(fields.back(), controller);
      if (!is_its_hierarchy || fields.size() < 5 || !is_within(group, fields[3]))
        continue;
      const fs::path top = root / fs::path(fields[4]).relative_path();
      for (fs::path below = group.lexically_relative(fields[3]); !below.empty();
           below = below.parent_path())
        folders.push_back(top / below);
      folders.push_back(top);
    }
  }
  return folders;
}

/// A group's quota and its period, as version 2 or version 1 gives them.
Strings cpu_bandwidth(const fs::path& folder) {
  Strings numbers;
  for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"})
    for (const std::string& line : lines_of(folder / name))
      append(numbers, split(line, ' '));
  return numbers;
}

} // namespace

std::string describe_cpu() {
  std::ifstream file("/proc/cpuinfo");
  std::string name = "unknown";
  Strings features;
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const std::string_view value = trim(std::string_view(line).substr(line.find(':') + 1));
    if (line.starts_with("model name"))
      name = value;
    if (line.starts_with("flags") || line.starts_with("Features"))
      for (const char* feature : {"avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16",
                                  "amx_tile", "asimd", "bf16", "sve"})
        if (contains_word(value, feature))
          features.emplace_back(feature);
  }
  return features.empty() ? name : fmt::format("{} ({})", name, join(features));
}

std::string describe_system() {
  utsname system{};
  ::uname(&system);
  return fmt::format("{} {} {}", system.sysname, system.release, system.machine);
}

MemoryCgroups::MemoryCgroups(fs::path root)
    : root_(std::move(root)), folders_(cgroup_folders(root_, "memory")) {}

const MemoryCgroups& MemoryCgroups::of_this_process() {
  static const MemoryCgroups groups("/");
  return groups;
}

uint64_t MemoryCgroups::limit() const {
  uint64_t lowest = UINT64_MAX;
  for (const fs::path& folder : folders_)
    for (const std::optional<uint64_t> bytes :
         {number_in(folder / "memory.max"), number_in(folder / "memory.limit_in_bytes"),
          number_in(folder / "memory.stat", "hierarchical_memory_limit ")})
      lowest = std::min(lowest, bytes.value_or(UINT64_MAX));
  return lowest;
}

uint64_t MemoryCgroups::oom_kills() const {
  constexpr std::string_view kKey = "oom_kill ";
  for (const fs::path& folder : folders_)
    for (const char* name : {"memory.events", "memory.oom_control"})
      if (const std::optional<uint64_t> kills = number_in(folder / name, kKey))
        return *kills;
  return number_in(root_ / "proc/vmstat", kKey).value_or(0);
}

std::optional<unsigned> cpu_quota(const fs::path& root) {
  std::optional<unsigned> lowest;
  for (const fs::path& folder : cgroup_folders(root, "cpu"))
    if (const Strings numbers = cpu_bandwidth(folder); numbers.size() == 2) {
      // No limit is "max" or -1.
      const std::optional<uint64_t> quota = parse_whole_number(numbers[0]),
                                    period = parse_whole_number(numbers[1]);
      if (quota && period && *quota > 0 && *period > 0)
        lowest = std::min<uint64_t>(lowest.value_or(UINT_MAX), (*quota + *period - 1) / *period);
    }
  return lowest;
}

unsigned visible_cpus() {
  cpu_set_t allowed;
  return ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
             ? CPU_COUNT(&allowed)
             : std::thread::hardware_concurrency();
}

unsigned usable_cpus() {
  static const unsigned quota = cpu_quota("/").value_or(UINT_MAX);
  return std::min(visible_cpus(), quota);
}

size_t default_memory_limit(const MemoryCgroups& groups) {
  const auto physical = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  return std::min(physical, groups.limit()) / 4 * 3;
}

size_t memory_limit(size_t asked) {
  static const size_t by_default = default_memory_limit(MemoryCgroups::of_this_process());
  return asked > 0 ? asked : by_default;
}

} // namespace culpa
