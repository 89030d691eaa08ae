// The parts of `match_names`.
#pragma once

#include "culpa/files/files.h"

namespace culpa {

/// For each wanted name, the position of the name that stands for it.
using Matches = std::vector<std::optional<size_t>>;

/// By equal names, else by a spelling that fits only one name on either side.
Matches match_spellings(const Strings& names, const Strings& wanted);
/// As `match_names`, but one tensor does not stand for one name merely because both are alone.
Matches match_spellings_or_positions(const Strings& names, const Strings& wanted);

/// The number in a name that is only a position: `arr_2`, `input_2`, `output_2` or `2`.
std::optional<size_t> position_named(std::string_view name);
/// The name for a tensor that is known by its position alone.
std::string name_for_position(size_t position);

Strings names_in(const Sample& sample);

} // namespace culpa
