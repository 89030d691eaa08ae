// Turns back ends, judgements and faults into the plain data of a report.
#pragma once

#include "culpa/backend/backend.h"
#include "culpa/finding/finding.h"
#include "culpa/numerics/judge.h"

namespace culpa {

BackendRecord record(const BackendInfo& info);
Mismatch record(std::string name, const Tensor& actual, const Tensor& expected,
                const Judgement& judgement);

Kind kind_of(Flaw flaw);
/// The kind of a fault on `node_count` nodes.
Kind kind_of(const Fault& fault, size_t node_count);

/// Whether a back end's message says that it lacks an op, rather than that it broke.
bool means_unsupported(const Fault& fault);

} // namespace culpa
