#pragma once

#include <memory>

#include "culpa/backend/backend.h"

namespace culpa {

/// What the default time limits of one program are scaled by.
struct Workload {
  size_t nodes = 0;
  /// How long the reference takes to run the whole model. Zero if that is not known.
  double reference_seconds = 0;
  /// If not zero, a memory limit for this program in place of the runner's.
  size_t memory_bytes = 0;
};

/// The only way to have a back end compile or run anything, so that nothing runs without a time
/// limit and a memory limit. It is a small value, and may be used from several threads at once.
class Runner {
public:
  /// What the results are for, which decides how long they are worth waiting for by default.
  enum class Role : uint8_t {
    /// Running out of time is a finding against it.
    Target,
    /// Nothing can be judged without it, so it gets longest.
    Reference,
    /// Running out of time accuses nobody, and the next oracle is asked.
    Oracle,
  };

  /// Each field of `limits` that is zero gets the role's default.
  Runner(std::shared_ptr<Backend> backend, Role role, Budget limits = {})
      : backend_(std::move(backend)), role_(role), limits_(limits) {}

  const std::shared_ptr<Backend>& backend() const { return backend_; }
  const BackendInfo& info() const { return backend_->info(); }
  Role role() const { return role_; }
  /// No field of it is zero.
  Budget budget(Workload workload) const;

  /// Each executable lives in a fresh process. Throws `Fault`.
  std::unique_ptr<Executable> compile(const Program& program, Workload workload) const {
    return backend_->compile(program, budget(workload));
  }
  /// Null unless the back end can hold many small programs in one process.
  std::unique_ptr<Library> open_library() const { return backend_->open_library(budget({})); }
  /// The optimisations that the option `disable` can switch off. Throws `Fault`.
  Strings passes(const Program& program, Workload workload) const {
    return backend_->passes(program, budget(workload));
  }
  /// The answer in words, which is empty if all is well. Throws `Fault`.
  std::string review(const Program& program, Question question, Workload workload) const {
    return backend_->review(program, question, budget(workload));
  }

private:
  std::shared_ptr<Backend> backend_;
  Role role_;
  Budget limits_;
};

} // namespace culpa
