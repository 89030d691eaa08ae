#include "culpa/finding/finding.h"

#include <array>

namespace culpa {

std::string_view name_of(Verdict verdict) {
  return std::array{"pass", "fail", "inconclusive"}.at(static_cast<size_t>(verdict));
}

std::string_view name_of(Kind kind) {
  return std::array{"wrong-value", "nan",     "wrong-shape", "precision",
                    "crash",       "timeout", "memory",      "compile-error",
                    "unsupported", "overrun", "unwritten"}
      .at(static_cast<size_t>(kind));
}

std::string_view name_of(Blame blame) {
  return std::array{"target", "reference", "exporter", "unclear"}.at(static_cast<size_t>(blame));
}

} // namespace culpa
