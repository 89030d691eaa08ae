#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace culpa {

/// What an op's definition leaves open, so that it can have several valid answers.
struct Latitude {
  enum class Kind : uint8_t {
    // The op selects from its first operand along one axis, or from all of it if there is none. Its
    // last result holds indices, and any result before that holds their values.

    /// Which of several equal elements is taken.
    Ties,
    /// The same among floats only, which rounding may have made equal. Otherwise it is the first.
    FloatTies,
    /// The order of the elements that are taken.
    Order,
    TiesAndOrder,

    /// The signs of a decomposition's vectors. For each result, the axis that counts those vectors
    /// is -1 or -2, or 0 if it holds none.
    Signs,

    // Which of several updates of one element wins. The operands are the data, the indices and the
    // updates.

    /// Each update has an index along the axis, and keeps its other coordinates.
    ScatterElements,
    /// There is an operand of indices for each of the axes, which are consecutive.
    ScatterSlices,
    /// The last axis of the indices holds coordinates along the data's first axes.
    ScatterCoordinates,
  };

  Kind kind = Kind::Ties;
  std::vector<int64_t> axes;
};

/// By the name that Python gives its kind, as in "float_ties".
Latitude latitude_named(const std::string& kind, std::vector<int64_t> axes);

} // namespace culpa
