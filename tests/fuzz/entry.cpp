#include "fuzz.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls this name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    culpa::fuzz::parse(culpa::Storage::borrow(data, size));
  } catch (const culpa::Error&) {
    return 0;
  }
  return 0;
}
