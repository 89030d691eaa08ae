#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "culpa/graph/cut.h"
#include "culpa/reduce/driver.h"
#include "culpa/tensor/seeded_values.h"

namespace culpa::reduce {

/// A cut that shows a bug, as the passes that change the tensors at its edge see it.
struct Example {
  struct Element {
    ValueId value = 0;
    /// Its row-major position.
    int64_t index = 0;
  };
  using Edits = std::vector<std::pair<ValueId, Tensor>>;

  Example(const Graph& graph, Cut failing, std::optional<Element> worst_element);

  const Tensor& tensor(ValueId id) const { return cut.values->at(id); }
  /// With these tensors at its edge. The values inside it are stale until they are computed anew.
  Example with(const Edits& edits) const;

  Cut cut;
  /// Where the result is most wrong, if the bug is a wrong result.
  std::optional<Element> worst;
  /// The values at the edge that decide shapes or axes, and all the others.
  std::vector<ValueId> structure;
  std::vector<ValueId> data;
  /// Those that have made some of the data.
  std::vector<SeededValues> generators;
};

/// A script lists the elements of a tensor up to this size.
inline constexpr int64_t kLargestListed = 256;

/// A tensor of the same type, whose element at each position is what `change` gives for it.
Tensor mapped(const Tensor& tensor, const std::function<double(double, size_t)>& change);
Tensor filled(const Tensor& like, double value);
/// 1 to 7, over and over: small numbers, which differ from row to row.
Tensor counting(const Tensor& like);
/// Whether it holds only ones, or those counting numbers, and so tells nothing of the user's.
bool is_plain(const Tensor& tensor);

// The passes that make a reproducer smaller or plainer. Each has a file in passes/.

/// Shortens all axes of one size together, then those at one position.
void shorten_axes(Driver<Example>& driver);
/// Tries ones, small counting numbers and whole numbers in place of each tensor.
void simplify_values(Driver<Example>& driver);

/// Runs the passes above, in order.
inline void shrink(Driver<Example>& driver) { driver.run({shorten_axes, simplify_values}); }

/// Tries seeded random numbers, in the same range, in place of each tensor that is too large to
/// list.
void seed_values(Driver<Example>& driver);

/// Replaces what is left of the user's data by random numbers. Gives the values that could not be
/// replaced without losing the bug.
std::vector<ValueId> anonymize_values(Driver<Example>& driver);

} // namespace culpa::reduce
