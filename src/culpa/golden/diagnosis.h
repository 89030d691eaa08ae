#pragma once

#include "culpa/golden/examiner.h"

namespace culpa::golden {

/// Explains a failure by further launches that each change one thing, and shrinks it.
Finding diagnose(Examiner& examiner, Hearing& failure);

} // namespace culpa::golden
