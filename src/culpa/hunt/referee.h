#pragma once

#include <functional>
#include <span>

#include "culpa/hunt/options.h"
#include "culpa/hunt/outcome.h"
#include "culpa/hunt/reference.h"

namespace culpa {

/// What results are held to.
struct Standard {
  /// The widest format that floats are taken to be computed in.
  DType precision = DType::Float64;
  Tolerances tolerances;
};

/// Is given a first look at a cut, before its noise is measured.
using Glimpse = std::function<void(const Outcome&)>;

/// Judges what a back end made of some cuts, one `Results` for each. Noise is measured only for
/// outputs whose error half a unit in the last place does not explain. An error is gross
/// if it leaves under half of the digits right.
std::vector<Outcome> referee(const Model& model, Reference& reference, const Standard& standard,
                             std::span<const Cut> cuts, std::span<const Results> results,
                             const Glimpse& on_gross_error = {});

/// How far each output of a cut may be off, with its noise measured. Unset for one that cannot be
/// compared.
std::vector<std::optional<Allowance>> allowances(const Model& model, Reference& reference,
                                                 const Standard& standard, const Cut& cut);

/// Whether rounding alone can change a shape within the cut.
bool has_unstable_shapes(const Model& model, Reference& reference, const Standard& standard,
                         const Cut& cut);

} // namespace culpa
