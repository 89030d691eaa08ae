#include "culpa/support/machine.h"

#include <algorithm>
#include <fstream>

#include <fmt/core.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "culpa/support/cgroup.h"
#include "culpa/support/text.h"

namespace culpa {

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

size_t default_memory_limit(const MemoryCgroups& groups) {
  const auto physical = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  return std::min(physical, groups.limit()) / 4 * 3;
}

size_t memory_limit(size_t asked) {
  static const size_t by_default = default_memory_limit(MemoryCgroups::of_this_process());
  return asked > 0 ? asked : by_default;
}

} // namespace culpa
