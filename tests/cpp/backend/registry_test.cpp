#include "culpa/backend/registry.h"

#include <gmock/gmock.h>

#include "culpa/backend/workers.h"

namespace culpa {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

auto oracles_for(const std::string& format) {
  const Cancellation cancellation;
  std::vector<std::pair<std::string, TrustLevel>> found;
  for (const Oracle& oracle : Workers(cancellation, "/no/python").oracles(format))
    found.emplace_back(oracle.spec.text(), oracle.trust);
  return found;
}

TEST(Registry, KnowsTheOraclesInOrderWithoutPython) {
  using enum TrustLevel;
  EXPECT_THAT(oracles_for("onnx"),
              ElementsAre(Pair("onnxruntime:opt=none", Plain),
                          Pair("openvino:precision=f32", Optimising), Pair("onnx", Specification),
                          Pair("tvm", Optimising), Pair("iree", Optimising)));
  EXPECT_THAT(oracles_for("torch"), ElementsAre(Pair("eager", Definitive)));
}

TEST(Registry, TellsBackEndsOfOneNameApartByFormat) {
  EXPECT_EQ(find_built_in("tvm", "onnx")->module, "tvm");
  EXPECT_EQ(find_built_in("tvm", "torch")->module, "torch_tvm");
  EXPECT_EQ(find_built_in("inductor", "onnx"), nullptr);
}

TEST(Registry, EachSourceStandsAlone) {
  for (const BackendEntry& entry : built_in_backends()) {
    EXPECT_THAT(entry.source(), HasSubstr("Backend")) << entry.module;
    EXPECT_THAT(entry.source(), Not(HasSubstr("\nfrom ."))) << entry.module;
  }
}

} // namespace
} // namespace culpa
