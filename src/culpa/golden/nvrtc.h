#pragma once

#include "culpa/golden/source.h"
#include "culpa/support/text.h"

namespace culpa::golden {

struct CudaBinary {
  /// Machine code or PTX.
  std::string code;
  /// As the code spells it.
  std::string entry;
};

/// `capability` is the GPU's, as in 90 for sm_90, or 0 for none. An architecture among the options
/// overrides it. Throws `Error` with the compiler's message, or `Unavailable`.
CudaBinary compile_cuda(const Source& source, Strings options, int capability);

} // namespace culpa::golden
