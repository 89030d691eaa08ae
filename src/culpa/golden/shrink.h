#pragma once

#include "culpa/golden/examiner.h"

namespace culpa::golden {

/// The smallest and simplest point found that fails as `failure` does. Null if that is its own.
std::unique_ptr<Hearing> shrink(Examiner& examiner, const Hearing& failure);

} // namespace culpa::golden
