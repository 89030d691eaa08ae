#pragma once

#include "culpa/frontends/torch/pytorch.h"

namespace culpa::pytorch {

/// Turns writes in place into data flow, so that the graph can be cut anywhere.
///
/// A write gives a new value to every variable in that memory which is read later. These become
/// further results of the writing node, and the views through which the write reaches them become
/// its companions. An input that is written to becomes an output as well.
void version_writes(Trace& trace);

} // namespace culpa::pytorch
