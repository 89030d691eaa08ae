#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "culpa/backend/backend.h"
#include "culpa/backend/worker.h"
#include "culpa/support/cancellation.h"

namespace culpa {

/// Starts a session of the worker's module of that name in this very process, and gives the
/// function that answers its requests.
using LocalSessions =
    std::function<std::function<std::string(const std::string&)>(const std::string& module)>;

/// The catalog's back ends, each run in a Python worker. Back ends that differ only in their
/// options share one. This must outlive them, and every tensor that they return.
class Workers : public Backends {
public:
  /// A back end's interpreter is its option `python`, else CULPA_PYTHON, else `own_python`. With
  /// the address of a Ray `cluster`, it runs on one of its nodes, by default in Ray's interpreter.
  explicit Workers(const Cancellation& cancellation, std::string own_python = "python3",
                   std::string cluster = {});

  std::shared_ptr<Backend> open(const Spec& spec, const std::string& format) override;
  std::vector<Oracle> oracles(const std::string& format) const override;

  /// From now on, back ends without the option `python` run in this process, with no budget. It is
  /// for what cannot travel to a worker.
  void stop_isolating(LocalSessions sessions);

private:
  const Cancellation& cancellation_;
  std::string default_python_;
  std::string cluster_;
  Scratch scratch_;
  fs::path program_;
  LocalSessions local_sessions_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Worker> workers_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Backend>> backends_;
};

} // namespace culpa
