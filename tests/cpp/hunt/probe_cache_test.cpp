#include "culpa/hunt/probe_cache.h"

#include <gtest/gtest.h>

#include "culpa/support/scratch.h"

namespace culpa {
namespace {

TEST(ProbeCache, OpensAFileOfTheFirstRelease) {
  ProbeCache cache(CULPA_RELEASED "/cache-1", "c8c68ceec44780835fc8f8a5815fb600");
  for (const char* key : {"a5105ce9071688331e68db5bd102e4b9", "80645a20660cf39c337d11ab78327661"}) {
    const std::optional<std::vector<Outcome>> outcomes = cache.find(key);
    ASSERT_TRUE(outcomes) << key;
    ASSERT_EQ(outcomes->size(), 1);
    EXPECT_TRUE(outcomes->front().is_clearly_right);
  }
}

TEST(ProbeCache, KeepsAllOfAFault) {
  const Scratch scratch;
  Fault fault(Fault::Phase::Compile, Fault::Cause::Exception, "no such op");
  fault.is_unsupported = true;
  const std::string key(32, 'a');
  ProbeCache(scratch.folder(), "context").store(key, {Outcome::of(fault)});

  const Fault kept = ProbeCache(scratch.folder(), "context").find(key).value().at(0).fault.value();
  EXPECT_EQ(kept.phase, fault.phase);
  EXPECT_EQ(kept.cause, fault.cause);
  EXPECT_EQ(kept.message, fault.message);
  EXPECT_TRUE(kept.is_unsupported);
}

} // namespace
} // namespace culpa
