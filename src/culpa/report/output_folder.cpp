#include "culpa/report/output_folder.h"

#include <algorithm>

#include <fcntl.h>
#include <sys/file.h>

#include "culpa/finding/json.h"
#include "culpa/report/html.h"
#include "culpa/support/error.h"
#include "culpa/support/hash.h"
#include "culpa/support/text.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

/// A hash of the name and content of each file that culpa wrote, one to a line.
constexpr std::string_view kManifest = ".culpa-files";
constexpr std::string_view kManifestHeader = "culpa files 1";
constexpr std::string_view kStaging = ".culpa-staging";

/// Whether a path within the folder is culpa's own, or left by Python's running a reproducer.
bool is_bookkeeping(const fs::path& path) {
  return path == kStaging || path == kManifest ||
         (path.extension() == ".pyc" && path.parent_path().filename() == "__pycache__");
}

/// Everything but folders and bookkeeping, relative to `root`.
std::vector<fs::path> files_under(const fs::path& root) {
  std::vector<fs::path> files;
  for (auto entry = fs::recursive_directory_iterator(root); entry != fs::end(entry); ++entry) {
    const fs::path path = entry->path().lexically_relative(root);
    if (!entry->is_symlink() && is_bookkeeping(path))
      entry.disable_recursion_pending();
    else if (entry->is_symlink() || !entry->is_directory())
      files.push_back(path);
  }
  return files;
}

std::string digest(const fs::path& root, const fs::path& file) {
  if (!fs::is_regular_file(fs::symlink_status(root / file)))
    return "not a file";
  return Hash().add(file.string()).add(Storage::map(root / file)->bytes()).hex();
}

Strings manifest_of(const fs::path& root) {
  return fs::exists(root / kManifest) ? split(read_file(root / kManifest), '\n') : Strings();
}

} // namespace

bool is_output_folder(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / kManifest, ignored);
}

OutputFolder::OutputFolder(fs::path folder, const std::vector<fs::path>& in_use)
    : folder_(std::move(folder)), staging_(folder_ / kStaging) {
  try {
    claim(in_use);
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot write to --out {}: {}", folder_.string(), error.code().message());
  }
}

void OutputFolder::claim(const std::vector<fs::path>& in_use) {
  if (fs::exists(folder_) && !fs::is_directory(folder_))
    throw Error("--out {} is a file; expected a new or empty folder", folder_.string());
  was_made_ = fs::create_directories(folder_);
  lock_ = Descriptor(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock_ && ::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Error("another culpa is writing to {}; expected a folder of this one's own",
                folder_.string());
  refuse_foreign_files();
  for (const fs::path& path : in_use)
    if (is_within(fs::weakly_canonical(path), fs::canonical(folder_)))
      throw Error("--out {} holds {}, which would be lost; expected a new or empty folder",
                  folder_.string(), path.string());
  fs::remove_all(staging_);
  fs::create_directory(staging_);
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
  if (was_made_)
    fs::remove(folder_, ignored); // This does nothing unless it is empty.
}

void OutputFolder::refuse_foreign_files() const {
  const Strings manifest = manifest_of(folder_);
  const std::set<std::string> ours(manifest.begin(), manifest.end());
  for (const fs::path& file : files_under(folder_))
    if (ours.empty() || !ours.contains(digest(folder_, file)))
      throw Error(
          "--out {} holds {}, which culpa did not write or which has been changed; expected "
          "a new or empty folder, or one with only an earlier report",
          folder_.string(), file.string());
}

void OutputFolder::write(const Report& report) const {
  write_file(staging_ / "report.json", to_json(report));
  write_file(staging_ / "report.html", render_html(report));
}

void OutputFolder::commit(const std::set<fs::path>& keep) {
  refuse_foreign_files();
  Strings digests = {std::string(kManifestHeader)};
  for (const fs::path& file : files_under(staging_))
    digests.push_back(digest(staging_, file));

  // Until the move is over the manifest lists both, so that a job killed now blocks no later one.
  FileWriter(folder_ / kManifest, FileWriter::Mode::Append).write('\n' + join(digests, "\n"));
  std::set<fs::path> old_entries;
  for (const fs::path& file : files_under(folder_))
    if (keep.contains(*file.begin()))
      digests.push_back(digest(folder_, file));
    else
      old_entries.insert(*file.begin());
  std::vector<fs::path> new_entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(staging_))
    new_entries.push_back(entry.path().filename());
  old_entries.insert(new_entries.begin(), new_entries.end());

  // The report goes first and comes last, so that it never points to what is not there.
  fs::remove(folder_ / "report.json");
  std::ranges::partition(new_entries, [](const fs::path& name) { return name != "report.json"; });
  for (const fs::path& name : old_entries)
    fs::remove_all(folder_ / name);
  for (const fs::path& name : new_entries)
    fs::rename(staging_ / name, folder_ / name);
  write_file(staging_ / kManifest, join(digests, "\n") + '\n');
  fs::rename(staging_ / kManifest, folder_ / kManifest);
}

} // namespace culpa
