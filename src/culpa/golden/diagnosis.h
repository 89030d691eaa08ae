#pragma once

#include "culpa/golden/kernel_tester.h"

namespace culpa::golden {

/// Explains a failure by further launches that each change one thing, and shrinks it.
Finding diagnose(KernelTester& tester, LaunchCheck& failure);

} // namespace culpa::golden
