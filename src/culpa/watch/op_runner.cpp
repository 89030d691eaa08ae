#include "culpa/watch/op_runner.h"

#include <algorithm>
#include <fstream>

#include <unistd.h>

#include "culpa/reproducer/records.h"
#include "culpa/support/hash.h"
#include "culpa/support/machine.h"

namespace culpa {
namespace {

/// Past these, a failing batch costs too much to split, and the entries too much to keep.
constexpr size_t kLargestBatch = 64;
constexpr size_t kMostEntries = 4096;

std::string key_of(const OpRunner::Op& op) {
  Hash hash;
  hash.add(op.source);
  for (const Tensor& input : op.inputs) {
    hash.add(describe(input));
    for (const int64_t stride : input.strides())
      hash.add(stride);
  }
  return hash.hex();
}

/// That the target lacks an op holds for its whole version, so that fault alone is kept on disk.
/// Any other may come from the machine, such as a full disk, whatever its text is. The ".refused"
/// files of older versions do not tell these apart, and are ignored.
fs::path unsupported_file(const Library::Member& member) {
  return fs::path(member.build).replace_extension(".unsupported");
}

} // namespace

OpRunner::OpRunner(Runner runner, const fs::path& cache) : runner_(std::move(runner)) {
  const BackendInfo& target = info();
  folder_ = cache / "ops-1" /
            Hash()
                .add(target.spec.text())
                .add(target.version)
                .add(target.build)
                .add(target.source)
                .add(describe_cpu())
                .hex();
  std::error_code ignored;
  if (!cache.empty() && target.keeps_builds)
    fs::create_directories(folder_, ignored);
  if (cache.empty() || ::access(folder_.c_str(), W_OK) != 0)
    folder_ = scratch_.folder();
}

OpRunner::Entry& OpRunner::entry_for(const Op& op) {
  const std::string key = key_of(op);
  const auto [found, is_new] = entries_.try_emplace(key);
  Entry& entry = found->second;
  if (!is_new)
    return entry;
  entry.member = {temporary({scratch_.new_path(".py")}), folder_ / (key + ".json")};
  write_file(entry.member.program.file, op.source);
  entry.is_ready = info().keeps_builds && fs::exists(entry.member.build);
  if (const fs::path kept = unsupported_file(entry.member); !entry.is_ready && fs::exists(kept))
    entry.fault.emplace(Fault::Phase::Compile, Fault::Cause::Exception, read_file(kept),
                        /*unsupported=*/true);
  return entry;
}

bool OpRunner::is_better_batched(const Op& op) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() > kMostEntries)
    entries_.clear();
  const Entry& entry = entry_for(op);
  return info().batches && !entry.is_ready && !entry.fault;
}

size_t OpRunner::prepare(std::span<const Op> ops) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() > kMostEntries)
    entries_.clear();
  std::vector<Entry*> fresh;
  for (const Op& op : ops)
    if (Entry& entry = entry_for(op);
        !entry.is_ready && !entry.fault && std::ranges::count(fresh, &entry) == 0) {
      entry.member.program.examples = op.inputs;
      fresh.push_back(&entry);
    }
  const size_t step = info().batches ? kLargestBatch : 1;
  for (size_t first = 0; first < fresh.size(); first += step)
    build(std::span(fresh).subspan(first, std::min(step, fresh.size() - first)));
  for (Entry* entry : fresh)
    entry->member.program.examples.clear();
  return fresh.size();
}

void OpRunner::build(std::span<Entry* const> entries) {
  std::vector<Library::Member> members;
  for (const Entry* entry : entries)
    members.push_back(entry->member);
  try {
    library().build(members);
    for (Entry* entry : entries)
      entry->is_ready = true;
  } catch (const Fault& fault) {
    if (fault.cause != Fault::Cause::Exception)
      library_.reset();
    if (entries.size() == 1)
      return give_up(*entries.front(), fault);
    build(entries.first(entries.size() / 2));
    build(entries.subspan(entries.size() / 2));
  }
}

void OpRunner::give_up(Entry& entry, const Fault& fault) const {
  entry.fault = fault;
  // Unlike `write_file`, this does not throw: a full disk must not end the user's program.
  if (info().keeps_builds && kind_of(fault, 1) == Kind::Unsupported)
    std::ofstream(unsupported_file(entry.member)) << fault.message;
}

Results OpRunner::run(const Op& op) {
  prepare({&op, 1});
  const std::scoped_lock lock(mutex_);
  Entry& entry = entry_for(op);
  // A crash may be due to an earlier op in the process, so only one in a fresh process counts.
  for (bool is_fresh = !library_; !entry.fault; is_fresh = true)
    try {
      return library().run(entry.member, op.inputs);
    } catch (const Fault& fault) {
      if (fault.cause == Fault::Cause::Exception)
        throw;
      library_.reset();
      if (is_fresh || fault.cause == Fault::Cause::Timeout)
        entry.fault = fault;
    }
  throw Fault(*entry.fault);
}

Library& OpRunner::library() {
  if (!library_)
    library_ = runner_.open_library();
  return *library_;
}

} // namespace culpa
