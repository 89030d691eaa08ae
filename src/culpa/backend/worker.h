#pragma once

#include "culpa/backend/channel.h"
#include "culpa/support/scratch.h"
#include "culpa/support/subprocess.h"

namespace culpa {

/// A Python process that has imported one framework, and forks a child for each session.
/// Destroying it ends the process and all that it started.
class Worker {
public:
  /// `program` is a folder made by `unpack_worker`. Does not wait for the import.
  Worker(std::string python, const fs::path& program, const std::string& module, Scratch& scratch);
  ~Worker();

  Subprocess fork() const { return process_.request_child(); }
  /// Throws an `Error` with the last line that the process printed.
  [[noreturn]] void report_death() const;

private:
  std::string python_;
  Subprocess process_;
};

/// A channel to one child of a worker. Destroying it ends the child.
class ChildChannel final : public Channel {
public:
  /// Waits until the worker has imported its framework, which counts against no budget. A relay to
  /// a cluster is first sent a `greeting` that says which child is wanted.
  ChildChannel(Worker& worker, const Cancellation& cancellation, const Budget& budget,
               const std::string& greeting = {});

  void set_budget(const Budget& budget) override { budget_ = budget; }

private:
  nlohmann::json exchange(const std::string& request, Fault::Phase phase) override;
  nlohmann::json receive(Fault::Phase phase, double seconds);

  Worker& worker_;
  const Cancellation& cancellation_;
  Budget budget_;
  Subprocess child_;
};

} // namespace culpa
