// The worker's Python source, which the library carries so that it needs no installed package.
#pragma once

#include <filesystem>
#include <string>

namespace culpa {

/// A file of python/culpa/_worker as part of a script: the neighbours that it imports are written
/// out in its place, and each docstring becomes a heading.
std::string stand_alone_source(const std::filesystem::path& file);

/// Writes the worker into `folder`, so that `python FOLDER MODULE` starts it.
void unpack_worker(const std::filesystem::path& folder);

} // namespace culpa
