#pragma once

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

} // namespace culpa
