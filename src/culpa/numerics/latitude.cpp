#include "culpa/numerics/latitude.h"

#include <map>

namespace culpa {

Latitude latitude_named(const std::string& kind, std::vector<int64_t> axes) {
  using enum Latitude::Kind;
  static const std::map<std::string, Latitude::Kind> kinds = {{"ties", Ties},
                                                              {"float_ties", FloatTies},
                                                              {"ties_and_order", TiesAndOrder},
                                                              {"signs", Signs},
                                                              {"scatter_elements", ScatterElements},
                                                              {"scatter_slices", ScatterSlices}};
  return {kinds.at(kind), std::move(axes)};
}

} // namespace culpa
