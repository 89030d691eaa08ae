#pragma once

#include "culpa/backend/channel.h"
#include "culpa/backend/worker.h"

namespace culpa {

/// A channel to one child of a worker. Destroying it ends the child.
class ChildChannel final : public Channel {
public:
  /// Waits until the worker has imported its framework, which counts against no budget. A relay to
  /// a cluster is first sent a `greeting` that says which child is wanted.
  ChildChannel(Worker& worker, const Cancellation& cancellation, const Budget& budget,
               const std::string& greeting = {});

private:
  nlohmann::json exchange(const std::string& request, Fault::Phase phase) override;
  nlohmann::json receive(Fault::Phase phase, double seconds);

  Worker& worker_;
  const Cancellation& cancellation_;
  Budget budget_;
  Subprocess child_;
};

} // namespace culpa
