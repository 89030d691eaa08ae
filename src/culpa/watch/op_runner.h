#pragma once

#include <mutex>
#include <unordered_map>

#include "culpa/backend/runner.h"
#include "culpa/support/scratch.h"

namespace culpa {

/// Runs single ops on a target, beside the program that they come from. Each is compiled once, and
/// its build is kept on disk. Thread-safe.
class OpRunner {
public:
  /// One op, as a program that takes tensors like these.
  struct Op {
    std::string source;
    std::vector<Tensor> inputs;
  };

  /// With no `cache`, nothing outlasts this object. Throws `Error` if the back end cannot be used.
  OpRunner(Runner runner, const fs::path& cache);

  const BackendInfo& info() const { return runner_.info(); }
  /// Whether `run` would have to wait for a compile that costs less as part of a batch.
  bool is_better_batched(const Op& op);
  /// Compiles those that are new, together where the target can. Gives their number.
  size_t prepare(std::span<const Op> ops);
  /// Throws `Fault`. After a compile fails or a run hangs, the op's later runs fail at once.
  Results run(const Op& op);

private:
  struct Entry {
    Library::Member member;
    bool is_ready = false;
    /// If set, the op is not tried again by this runner.
    std::optional<Fault> fault;
  };

  Entry& entry_for(const Op& op);
  void build(std::span<Entry* const> entries);
  void give_up(Entry& entry, const Fault& fault) const;
  Library& library();

  Runner runner_;
  Scratch scratch_;
  fs::path folder_;
  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  std::unique_ptr<Library> library_;
};

} // namespace culpa
