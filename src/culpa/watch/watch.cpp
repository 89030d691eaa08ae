#include "culpa/watch/watch.h"

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include <fmt/chrono.h>

#include "culpa/report/output_folder.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"

namespace culpa {
namespace {

constexpr size_t kRunsKept = 20;

/// A new folder in the cache, which keeps the dumps of only the latest runs.
fs::path new_dump_folder() {
  const fs::path root = cache_folder() / "dumps";
  fs::create_directories(root);
  std::vector<fs::path> runs(fs::directory_iterator(root), fs::directory_iterator{});
  std::ranges::sort(runs, std::greater());
  std::error_code ignored;
  for (size_t k = kRunsKept - 1; k < runs.size(); ++k)
    fs::remove_all(runs[k], ignored);

  std::string folder =
      root / fmt::format("{:%Y%m%d-%H%M%S}-XXXXXX", fmt::gmtime(std::time(nullptr)));
  if (!::mkdtemp(folder.data()))
    throw Error("cannot make a folder in {}", root.string());
  return folder;
}

} // namespace

Watch::Watch(WatchOptions options, const std::vector<fs::path>& in_use)
    : on_mismatch_(options.on_mismatch),
      out_(options.out.empty() ? fs::path() : fs::absolute(options.out)), writer_(options.ci, out_),
      recorder_(std::move(options.recorder), std::bind_front(&Watch::store, this)) {
  if (!out_.empty())
    const OutputFolder usable(options.out, in_use);
}

fs::path Watch::store(const std::string& name, const std::function<void(const fs::path&)>& write) {
  const std::scoped_lock lock(mutex_);
  if (out_.empty() && cache_dumps_.empty())
    cache_dumps_ = new_dump_folder();
  const fs::path& root = out_.empty() ? cache_dumps_ : out_;
  OutputFolder folder(root, {});
  write(folder.staging() / name);
  folder.commit(dumps_);
  dumps_.insert(name);
  return root / name;
}

Report Watch::publish() {
  const std::scoped_lock lock(mutex_);
  const size_t revision = recorder_.revision();
  Report report = recorder_.report();
  writer_.amend(report);
  if (published_ == revision)
    return report;
  try {
    if (out_.empty()) {
      writer_.write(report, {});
    } else {
      OutputFolder folder(out_, {});
      writer_.write(report, folder.staging());
      folder.write(report);
      folder.commit(dumps_);
    }
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot use {}: {}", error.path1().string(), error.code().message());
  }
  published_ = revision;
  return report;
}

} // namespace culpa
