#pragma once

#include "culpa/backend/channel.h"
#include "culpa/backend/worker.h"
#include "culpa/support/cancellation.h"

namespace culpa {

/// A conversation with one child of a worker. Destroying it ends the child.
class ChildChannel final : public Channel {
public:
  /// Waits until the worker has imported its framework, which counts against no budget. A relay to
  /// a cluster is first sent a `greeting` that says which child is wanted.
  ChildChannel(Worker& worker, const Cancellation& cancellation, const Budget& budget,
               const std::string& greeting = {});
  ChildChannel(const ChildChannel&) = delete;
  ChildChannel& operator=(const ChildChannel&) = delete;
  ~ChildChannel() override;

private:
  nlohmann::json exchange(const std::string& request, Fault::Phase phase) override;
  nlohmann::json receive(Fault::Phase phase, double seconds);
  /// Waits briefly, and reads what has arrived.
  void pump();

  Worker& worker_;
  const Cancellation& cancellation_;
  Budget budget_;
  Worker::Connection connection_;
  /// Zero before the child has started and after it has ended, and for one on another machine.
  pid_t pid_ = 0;
  std::string unread_;
  std::string last_output_;
};

} // namespace culpa
