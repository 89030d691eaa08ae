// The worker's Python source, which the library carries so that it needs no installed package.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace culpa {

/// The text of each file, by its path within python/culpa.
const std::map<std::string_view, std::string_view>& worker_sources();

/// One of those files as part of a script: the neighbours that it imports are written out in its
/// place, and each docstring becomes a heading.
std::string stand_alone_source(const std::filesystem::path& file);

/// Writes the worker into `folder`, so that `python FOLDER MODULE` starts it.
void unpack_worker(const std::filesystem::path& folder);
/// Gives the worker in `folder` one more back end, and returns the path of its file.
std::filesystem::path add_to_worker(const std::filesystem::path& folder, const std::string& module,
                                    std::string_view source);

} // namespace culpa
