#pragma once

#include "culpa/golden/kernel_tester.h"

namespace culpa::golden {

/// The smallest and simplest point found that fails as `failure` does. Null if that is its own.
std::unique_ptr<LaunchCheck> shrink(KernelTester& tester, const LaunchCheck& failure);

} // namespace culpa::golden
