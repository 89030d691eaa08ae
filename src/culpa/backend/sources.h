// The worker's Python source, which the library carries so that it needs no installed package.
#pragma once

#include <filesystem>
#include <string_view>

namespace culpa {

/// `name` is a path within python/culpa/_worker.
std::string_view worker_source(std::string_view name);

/// Writes the worker into `folder`, so that `python FOLDER MODULE` starts it.
void unpack_worker(const std::filesystem::path& folder);

} // namespace culpa
