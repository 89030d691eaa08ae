#pragma once

#include <string_view>

namespace culpa {

/// For a file that was given by mistake: what its first bytes show it to be, and what to do about
/// it, as in "a gzip file, so unpack it with `gunzip`". Empty if they are of no known kind.
std::string_view kind_of_file(std::string_view bytes);

} // namespace culpa
