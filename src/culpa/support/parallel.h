#pragma once

#include <cstddef>
#include <functional>

namespace culpa {

/// Calls `task` with each index below `count`, on up to `jobs` threads. After a task throws, no
/// more are started, and the exception is rethrown once the others have ended.
void parallel_for(size_t count, size_t jobs, const std::function<void(size_t)>& task);

} // namespace culpa
