#pragma once

#include "culpa/golden/source.h"
#include "culpa/support/text.h"

namespace culpa::golden {

struct Ptx {
  std::string code;
  /// As the code spells it.
  std::string entry;
};

/// Needs no GPU. Throws `Error` with the compiler's message, or `Unavailable`.
Ptx compile_to_ptx(const Source& source, Strings options);

} // namespace culpa::golden
