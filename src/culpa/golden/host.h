#pragma once

#include "culpa/tensor/storage.h"

namespace culpa::golden {

/// Writable, page-aligned memory between two stretches that cannot be touched, so that a wild
/// access is a crash and spoils nothing.
std::shared_ptr<Storage> fenced_storage(size_t size);

} // namespace culpa::golden
