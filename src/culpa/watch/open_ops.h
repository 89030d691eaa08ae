#pragma once

#include "culpa/numerics/open_results.h"
#include "culpa/watch/call.h"

namespace culpa {

/// Reruns the call's reference, to see its ops that may leave something open. It refers to `call`.
OpenOps open_ops_in(const Call& call);

} // namespace culpa
