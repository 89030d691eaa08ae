#pragma once

#include "culpa/hunt/evaluator.h"
#include "culpa/hunt/options.h"
#include "culpa/hunt/outcome.h"

namespace culpa {

/// Whether a cut's grade only steers a search; see `ProgramResults::is_screened`.
using IsScreened = std::function<bool(const Cut&)>;

/// Judges what a back end made of some cuts, one `Results` for each. The cuts whose noise is needed
/// share one compile of the reference.
std::vector<Outcome> judge_outputs(const Model& model, Evaluator& reference,
                                   const ComparePolicy& policy, std::span<const Cut> cuts,
                                   std::span<const Results> results,
                                   const IsScreened& is_screened = {});

/// How far each output of a cut may be off, with its noise measured. Unset for one that cannot be
/// compared.
std::vector<std::optional<ErrorBound>> error_bounds(const Model& model, Evaluator& reference,
                                                    const ComparePolicy& policy, const Cut& cut);

/// Whether rounding alone can change a shape within the cut.
bool has_unstable_shapes(const Model& model, Evaluator& reference, const ComparePolicy& policy,
                         const Cut& cut);

} // namespace culpa
