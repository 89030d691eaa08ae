#pragma once

#include "culpa/golden/executor.h"
#include "culpa/golden/runtime.h"
#include "culpa/support/subprocess.h"

namespace culpa::golden {

/// Runs an executor in a fork of this process. A kernel is any function, so unlike a back end it
/// cannot be sent to a fresh worker. After a crash or a timeout the sandbox cannot be used again.
class Sandbox final : public Executor {
public:
  /// The child calls `make`. Throws `Error`.
  Sandbox(const std::function<std::unique_ptr<Executor>()>& make, const Runtime& runtime,
          double timeout);
  /// Gives the child time to release its device.
  ~Sandbox() override;

  LaunchResult prepare(const LaunchRequest& request) override;
  LaunchResult launch(const LaunchRequest& request) override;

private:
  LaunchResult ask(std::string_view verb, const LaunchRequest& request);

  const Runtime& runtime_;
  double timeout_;
  Subprocess child_;
  bool is_busy_ = false;
};

} // namespace culpa::golden
