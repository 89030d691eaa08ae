#pragma once

#include "culpa/golden/executor.h"
#include "culpa/golden/runtime.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/file.h"

namespace culpa::golden {

/// A fork of this process, which performs in its place. A kernel is any function, so unlike a back
/// end it cannot be sent to a fresh worker. After a crash or a timeout the sandbox is spent.
class Sandbox final : public Executor {
public:
  /// The child calls `make`. Throws `Error`.
  Sandbox(const std::function<std::unique_ptr<Executor>()>& make, const Runtime& runtime,
          double timeout);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  /// Gives the child time to release its device.
  ~Sandbox() override;

  Outcome prepare(const LaunchRequest& order) override;
  Outcome launch(const LaunchRequest& order) override;

private:
  Outcome ask(char verb, const LaunchRequest& order);
  /// Waits for the child to end, and kills it after `patience` seconds. Gives its exit code.
  int reap(double patience);

  const Runtime& runtime_;
  double timeout_;
  Descriptor socket_;
  pid_t child_ = 0;
  bool is_busy_ = false;
};

} // namespace culpa::golden
