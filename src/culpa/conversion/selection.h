#pragma once

#include <functional>
#include <optional>
#include <vector>

namespace culpa {

using Selection = std::vector<size_t>;

/// A small part of `ranked` that `suffices`, and was seen to. Items that are likelier to be needed
/// come first. Unset if not even all of them suffice.
std::optional<Selection> select_few(const Selection& ranked,
                                    const std::function<bool(const Selection&)>& suffices);

} // namespace culpa
