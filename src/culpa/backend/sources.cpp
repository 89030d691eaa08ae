#include "culpa/backend/sources.h"

#include <map>
#include <set>

#include "culpa/support/file.h"
#include "culpa/support/text.h"

namespace culpa {
namespace {

const std::map<std::string_view, std::string_view> kSources = {
#include "worker_sources.inc"
};

std::string expand(const fs::path& file, std::set<fs::path>& expanded) {
  constexpr std::string_view kQuotes = R"(""")", kImport = "from .";
  if (!expanded.insert(file).second)
    return "";
  const std::string_view source = kSources.at(file.string()).substr(kQuotes.size());
  const size_t end = source.find(kQuotes);
  std::string script = "\n\n# " + split(source.substr(0, end), '\n').front() + '\n';
  for (const std::string& line : split(trim(source.substr(end + kQuotes.size())), '\n')) {
    const bool is_neighbour = line.starts_with(kImport);
    script +=
        is_neighbour
            ? expand(file.parent_path() / (split(line.substr(kImport.size()), ' ').front() + ".py"),
                     expanded)
            : line + '\n';
  }
  return script;
}

} // namespace

std::string stand_alone_source(const fs::path& file) {
  std::set<fs::path> expanded;
  return expand(file, expanded);
}

void unpack_worker(const fs::path& folder) {
  for (const auto& [name, source] : kSources) {
    const fs::path path = folder / "culpa_worker" / name;
    fs::create_directories(path.parent_path());
    write_file(path, source);
  }
  write_file(folder / "__main__.py",
             "import importlib, sys\n"
             "name = 'relay' if sys.argv[1] == '--cluster' else 'server'\n"
             "importlib.import_module(f'culpa_worker._worker.{name}').main()\n");
}

} // namespace culpa
