#include "culpa/frontends/torch/pytorch.h"

#include <gmock/gmock.h>

namespace culpa::pytorch {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

/// A program over one input, variable 0. Node k makes variable k + 1.
class Aliasing : public testing::Test {
protected:
  ValueId compute(ValueId from) { return add(from, trace.variables.size(), {}); }
  ValueId view(ValueId of) { return add(of, trace.variables[of].storage, {}); }
  ValueId write(ValueId to) { return add(to, trace.variables[to].storage, {0}); }

  void finish(ValueId output) {
    trace.outputs = {output};
    version_writes(trace);
  }
  Strings output_names() const {
    Strings names;
    for (const ValueId output : trace.outputs)
      names.push_back(trace.variables[output].name);
    return names;
  }

  Trace trace{.variables = {{"v0", 0}}, .inputs = {{0}}};

private:
  ValueId add(ValueId operand, size_t storage, std::vector<size_t> writes) {
    const auto result = static_cast<ValueId>(trace.variables.size());
    trace.variables.push_back({"v" + std::to_string(result), storage});
    trace.nodes.push_back(
        {.name = "n" + std::to_string(result - 1), .inputs = {{operand}}, .outputs = {result}});
    trace.calls.push_back({.writes = std::move(writes)});
    return result;
  }
};

TEST_F(Aliasing, AWriteThatOnlyItsResultShowsNeedsNoCompanion) {
  finish(write(view(compute(0))));

  EXPECT_THAT(trace.nodes[2].companions, IsEmpty());
  EXPECT_THAT(trace.nodes[2].outputs, ElementsAre(3));
  EXPECT_THAT(output_names(), ElementsAre("v3"));
}

TEST_F(Aliasing, ALaterReaderOfAnotherViewReadsWhatTheWriteMade) {
  const ValueId base = compute(0), left = view(base), right = view(base);
  write(left);
  finish(compute(right));

  EXPECT_THAT(trace.nodes[3].companions, UnorderedElementsAre(1, 2));
  EXPECT_EQ(trace.nodes[4].inputs.front().value, trace.nodes[3].outputs.back());
}

TEST_F(Aliasing, WritesThroughNewViewsDoNotDragInEarlierOnes) {
  const ValueId base = compute(0);
  write(view(base));
  write(view(base));
  finish(base);

  EXPECT_THAT(trace.nodes[4].companions, ElementsAre(3));
  EXPECT_THAT(output_names(), ElementsAre("v1_after_n4"));
}

TEST_F(Aliasing, AnInputThatIsWrittenToBecomesAnOutput) {
  finish(compute(write(view(0))));

  EXPECT_THAT(output_names(), ElementsAre("v3", "v0_after_n1"));
}

} // namespace
} // namespace culpa::pytorch
