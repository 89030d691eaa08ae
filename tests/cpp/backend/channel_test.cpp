#include "culpa/backend/channel.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

namespace culpa {
namespace {

/// A back end that raises one error.
struct RaisingChannel final : Channel {
  nlohmann::json exchange(const std::string&, Fault::Phase) override {
    return {{"error", message}, {"type", "RuntimeError"}, {"cause", cause}};
  }
  std::string message;
  std::string cause = "error";
};

std::optional<Fault::Cause> cause_of_error(const std::string& message) {
  RaisingChannel channel;
  channel.message = message;
  try {
    channel.ask({}, Fault::Phase::Compile);
  } catch (const Fault& fault) {
    return fault.cause;
  }
  return std::nullopt;
}

TEST(Channel, KnowsWhenMemoryRanOut) {
  for (const char* message : {
           "std::bad_alloc",
           "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 8",
           "Available memory of 0 is smaller than requested bytes of 256",
           "OneHot: failed to allocate output tensor. Output shape may be too large.",
           "Failed to allocate 40000000000 bytes of memory",
           "DefaultCPUAllocator: can't allocate memory: you tried to allocate 4000000000000 bytes.",
           "CUDA out of memory. Tried to allocate 2.00 GiB",
           "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 7.28 TiB for an array",
           "[Errno 12] Cannot allocate memory",
       })
    EXPECT_EQ(cause_of_error(message), Fault::Cause::Memory) << message;
}

TEST(Channel, TakesOtherFailedAllocationsForErrors) {
  for (const char* message : {
           "failed to allocate register",
           "failed to allocate 3 registers for a copy from memory",
           "Failed to allocate required number of vector registers",
           "Failed to allocate aux GPR",
           "Cannot allocate memory for incompatible descriptors.",
           "failed to allocate 12",
       })
    EXPECT_EQ(cause_of_error(message), Fault::Cause::Exception) << message;
}

TEST(Channel, BelievesABackEndThatLacksAnOp) {
  RaisingChannel channel;
  channel.message = "no kernel for an op that reads out of memory order";
  channel.cause = "unsupported";
  EXPECT_THAT([&] { channel.ask({}, Fault::Phase::Compile); },
              testing::Throws<Fault>(
                  testing::AllOf(testing::Field(&Fault::is_unsupported, true),
                                 testing::Field(&Fault::cause, Fault::Cause::Exception))));
}

} // namespace
} // namespace culpa
