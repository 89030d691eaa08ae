#include "culpa/backend/sources.h"

#include <map>

#include "culpa/support/file.h"

namespace culpa {
namespace {

const std::map<std::string_view, std::string_view> kSources = {
#include "worker_sources.inc"
};

} // namespace

std::string_view worker_source(std::string_view name) { return kSources.at(name); }

void unpack_worker(const fs::path& folder) {
  for (const auto& [name, source] : kSources) {
    const fs::path path = folder / "culpa_worker" / name;
    fs::create_directories(path.parent_path());
    write_file(path, source);
  }
  write_file(folder / "__main__.py", "from culpa_worker.server import main\nmain()\n");
}

} // namespace culpa
