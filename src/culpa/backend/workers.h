#pragma once

#include <map>
#include <mutex>

#include "culpa/backend/backend.h"
#include "culpa/backend/worker.h"
#include "culpa/support/cancellation.h"

namespace culpa {

/// The catalog's back ends, each run in a Python worker. Back ends that differ only in their
/// options share one. This must outlive them, and every tensor that they return.
class Workers : public Backends {
public:
  /// A back end's interpreter is its option `python`, else CULPA_PYTHON, else `own_python`.
  explicit Workers(const Cancellation& cancellation, std::string own_python = "python3");

  std::shared_ptr<Backend> open(const Spec& spec, const std::string& format) override;
  std::vector<Authority> authorities(const std::string& format) const override;

private:
  const Cancellation& cancellation_;
  std::string default_python_;
  Scratch scratch_;
  fs::path program_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Worker> workers_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Backend>> backends_;
};

} // namespace culpa
