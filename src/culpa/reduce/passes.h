// The passes that make a reproducer smaller or plainer. Each has a file in passes/.
#pragma once

#include "culpa/reduce/driver.h"
#include "culpa/reduce/example.h"

namespace culpa::reduce {

/// Shortens all axes of one size together, then those at one position.
void shorten_axes(Driver<Example>& driver);
/// Tries ones, small counting numbers and whole numbers in place of each tensor.
void simplify_values(Driver<Example>& driver);

/// Runs the passes above, in order.
inline void shrink(Driver<Example>& driver) { driver.run({shorten_axes, simplify_values}); }

/// Replaces what is left of the user's data by random numbers. Gives the values that could not be
/// replaced without losing the bug.
std::vector<ValueId> anonymize_values(Driver<Example>& driver);

} // namespace culpa::reduce
