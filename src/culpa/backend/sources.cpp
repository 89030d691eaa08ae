#include "culpa/backend/sources.h"

#include <set>
#include <utility>

#include "culpa/support/file.h"
#include "culpa/support/text.h"

namespace culpa {
namespace {

/// It is not called "culpa", since a user's own code in a worker may import the real package.
constexpr std::string_view kWorkerPackage = "culpa_worker";

std::string expand(const fs::path& file, std::set<fs::path>& expanded) {
  constexpr std::string_view kQuotes = R"(""")", kImport = "from .";
  if (!expanded.insert(file).second)
    return "";
  const std::string_view source = worker_sources().at(file.string()).substr(kQuotes.size());
  const size_t end = source.find(kQuotes);
  std::string script = "\n\n# " + split(source.substr(0, end), '\n').front() + '\n';
  bool is_in_import = false;
  for (const std::string& line : split(trim(source.substr(end + kQuotes.size())), '\n')) {
    const bool is_neighbour = line.starts_with(kImport);
    if (std::exchange(is_in_import,
                      is_in_import ? line != ")" : is_neighbour && line.ends_with('(')))
      continue;
    script +=
        is_neighbour
            ? expand(file.parent_path() / (split(line.substr(kImport.size()), ' ').front() + ".py"),
                     expanded)
            : line + '\n';
  }
  return script;
}

} // namespace

const std::map<std::string_view, std::string_view>& worker_sources() {
  static const std::map<std::string_view, std::string_view> kSources = {
#include "worker_sources.inc"
  };
  return kSources;
}

std::string stand_alone_source(const fs::path& file) {
  std::set<fs::path> expanded;
  return expand(file, expanded);
}

void unpack_worker(const fs::path& folder) {
  for (const auto& [name, source] : worker_sources()) {
    const fs::path path = folder / kWorkerPackage / name;
    fs::create_directories(path.parent_path());
    write_file(path, source);
  }
  write_file(folder / "__main__.py",
             "import importlib, sys\n"
             "name = 'relay' if sys.argv[1] == '--cluster' else 'server'\n"
             "importlib.import_module(f'culpa_worker._worker.{name}').main()\n");
}

fs::path add_to_worker(const fs::path& folder, const std::string& module, std::string_view source) {
  fs::path path = folder / kWorkerPackage / "backends" / (module + ".py");
  // A relay may be sending the folder to a cluster just now.
  replace_file(path, [&](const fs::path& draft) { write_file(draft, source); });
  return path;
}

} // namespace culpa
