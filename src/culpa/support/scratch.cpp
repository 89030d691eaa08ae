#include "culpa/support/scratch.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "culpa/support/error.h"

namespace culpa {
namespace {

constexpr std::string_view kPrefix = "culpa-scratch-";
/// Written once the folder is locked, so that a folder being made is not taken for a dead one.
constexpr std::string_view kMarker = "in-use";

/// Held while the owner lives, however it ends.
Descriptor try_lock(const fs::path& folder) {
  Descriptor lock(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : Descriptor();
}

void remove_abandoned(const fs::path& parent) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().string().starts_with(kPrefix) ||
        !fs::exists(entry.path() / kMarker, ignored))
      continue;
    if (const Descriptor lock = try_lock(entry.path()))
      fs::remove_all(entry.path(), ignored);
  }
}

fs::path path_from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

} // namespace

fs::path cache_folder() {
  if (const fs::path base = path_from_environment("XDG_CACHE_HOME"); base.is_absolute())
    return base / "culpa";
  const fs::path home = path_from_environment("HOME");
  return (home.empty() ? fs::temp_directory_path() : home / ".cache") / "culpa";
}

Scratch::Scratch() {
  const fs::path named = path_from_environment("TMPDIR");
  const fs::path parent = named.empty() ? "/tmp" : fs::absolute(named);
  remove_abandoned(parent);
  std::string pattern = (parent / kPrefix).string() + "XXXXXX";
  if (!::mkdtemp(pattern.data()))
    throw Error("cannot make a folder in {}: {}; set TMPDIR to a writable one", parent.string(),
                std::strerror(errno));
  folder_ = fs::canonical(pattern);
  lock_ = try_lock(folder_);
  if (lock_)
    write_file(folder_ / kMarker, "");
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

fs::path Scratch::new_path(std::string_view suffix) {
  return folder_ / fmt::format("{}{}", paths_++, suffix);
}

} // namespace culpa
