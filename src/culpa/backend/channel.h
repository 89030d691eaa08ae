#pragma once

#include <nlohmann/json_fwd.hpp>

#include "culpa/backend/backend.h"
#include "culpa/backend/worker.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/error.h"

namespace culpa {

/// A worker's framework is not in its environment.
class NotInstalled : public Error {
  using Error::Error;
};

/// A conversation with one child of a worker. Destroying it ends the child.
class Channel {
public:
  /// Waits until the worker has imported its framework, which counts against no budget.
  Channel(Worker& worker, const Cancellation& cancellation, const Budget& budget);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Throws `Fault` if the child raises, dies or overruns its budget, `Error` if the job itself
  /// cannot be done, and `Cancelled`.
  nlohmann::json ask(const nlohmann::json& request, Fault::Phase phase);

private:
  nlohmann::json receive(Fault::Phase phase, double seconds);
  /// Waits briefly, and reads what has arrived.
  void pump();
  [[noreturn]] void raise(const nlohmann::json& reply, Fault::Phase phase);

  Worker& worker_;
  const Cancellation& cancellation_;
  Budget budget_;
  Worker::Connection connection_;
  /// Zero before the child has started and after it has ended.
  pid_t pid_ = 0;
  std::string unread_;
  std::string last_output_;
};

} // namespace culpa
