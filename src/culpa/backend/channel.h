#pragma once

#include <nlohmann/json_fwd.hpp>

#include "culpa/backend/backend.h"
#include "culpa/support/error.h"

namespace culpa {

/// A worker's framework is not in its environment.
class NotInstalled : public Error {
  using Error::Error;
};

/// Whether a back end's message says that memory ran out. A compiler that cannot allocate something
/// else, such as a register, has an ordinary error.
bool means_out_of_memory(std::string_view message);

/// Carries requests to one session of a back end, and its replies, in JSON.
class Channel {
public:
  virtual ~Channel() = default;

  /// Throws `Fault` if the back end raises, dies or overruns its budget, `Error` if the job itself
  /// cannot be done, and `Cancelled`.
  nlohmann::json ask(const nlohmann::json& request, Fault::Phase phase);

  /// For the requests from now on. A session in this very process has none.
  virtual void set_budget(const Budget& /*budget*/) {}

protected:
  virtual nlohmann::json exchange(const std::string& request, Fault::Phase phase) = 0;
};

} // namespace culpa
