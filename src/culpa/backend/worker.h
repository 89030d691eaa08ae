#pragma once

#include <string>

#include <sys/types.h>

#include "culpa/support/scratch.h"

namespace culpa {

/// A Python process that has imported one framework, and forks a child for each session.
/// Destroying it ends the process and all that it started.
class Worker {
public:
  /// `program` is a folder made by `unpack_worker`. Does not wait for the import.
  Worker(std::string python, const fs::path& program, const std::string& module, Scratch& scratch);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  struct Connection {
    Descriptor messages;
    /// The child's standard output and error.
    Descriptor output;
  };
  Connection fork();

  /// Throws an `Error` with the last that the process printed.
  [[noreturn]] void report_death() const;

private:
  std::string python_;
  fs::path log_;
  Descriptor control_;
  pid_t pid_ = 0;
};

} // namespace culpa
