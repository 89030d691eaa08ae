// Errors that are gross where they are made, and that later nodes dilute until the model's outputs
// no longer show them.
#pragma once

#include <vector>

#include "culpa/hunt/case.h"

namespace culpa {

/// The outputs that fail with a gross error. A NaN or a wrong shape is none, since it cannot be
/// diluted: if the model's outputs do not show it, it does no harm.
std::vector<ValueId> gross_errors(const Graph& graph, const Outcome& outcome);

/// The same program with further outputs.
Cut also_giving(Cut cut, const std::vector<ValueId>& values);

/// `whole` is clearly right. Whether any of `values` is wrong within it all the same.
bool is_diluted(const Prober& prober, const Cut& whole, const std::vector<ValueId>& values);

/// Says so in its finding, and has later runs of the model expose its gross errors.
void mark_as_diluted(Case& culprit);

/// The results of `nodes` in which an error would lose nearly all of its weight at the next node,
/// as when a much larger value is added. Only the reference is run.
std::vector<ValueId> swamped_values(const Prober& prober, const SharedValues& values,
                                    const NodeSet& nodes);

} // namespace culpa
