#include <algorithm>

#include <gmock/gmock.h>

#include "culpa/hunt/inputs.h"
#include "culpa/hunt/isolate.h"
#include "culpa/hunt/shared_compile.h"
#include "culpa/hunt/signature.h"
#include "culpa/numerics/judge.h"
#include "culpa/reduce/bisect.h"
#include "culpa/support/error.h"
#include "culpa/tensor/elements.h"
#include "hunt/fake.h"

namespace culpa {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Le;
using testing::ThrowsMessage;

/// Gives back its inputs, of which each cut has one.
struct Echo : Executable {
  Results run(std::span<const Tensor> inputs) override { return {inputs.begin(), inputs.end()}; }
};

TEST(SharedCompile, RunsEachRepeatOnItsOwnValues) {
  const std::shared_ptr<const Model> model = fake::make_model(fake::chain(41, {{7, "Erf"}}));
  const auto values = std::make_shared<Values>();
  // The node that reads value 20 is an Add like ten others, but of another shape.
  for (ValueId id = 0; id <= 41; ++id)
    values->set(id, make_tensor(DType::Float32, id == 20 ? Shape{1, 1} : Shape{1}, {1.0 * id}));
  std::vector<Cut> cuts;
  std::vector<Tensor> feeds;
  for (const NodeId node : model->graph().all_nodes())
    feeds.push_back(cuts.emplace_back(cut_out(model->graph(), {{node}, values})).feeds().front());

  NodeSet compiled;
  const Results results = compile_repeats_once(*model, cuts, [&](std::span<const Cut> firsts) {
                            for (const Cut& cut : firsts)
                              compiled.push_back(cut.nodes.front());
                            return std::make_unique<Echo>();
                          })->run(feeds);

  EXPECT_THAT(compiled, ElementsAre(0, 1, 2, 3, 7, 20));
  ASSERT_EQ(results.size(), cuts.size());
  for (size_t k = 0; k < results.size(); ++k)
    EXPECT_THAT(to_doubles(results[k].value()), ElementsAre(k));
}

class Bisect : public testing::Test {
protected:
  std::optional<NodeSet> run(const NodeSet& guilty) {
    probes = 0;
    const auto fails = [&](const NodeSet& nodes) {
      ++probes;
      return std::ranges::includes(nodes, guilty);
    };
    return reduce::bisect(graph, graph.all_nodes(), fails, std::not_fn(fails), 32);
  }

  std::shared_ptr<const Model> model = fake::make_model(fake::chain(1000, {{7, "Erf"}}));
  const Graph& graph = model->graph();
  size_t probes = 0;
};

TEST_F(Bisect, FindsOneNodeAnywhere) {
  for (const NodeId node : graph.all_nodes()) {
    ASSERT_EQ(run({node}), NodeSet{node});
    ASSERT_LE(probes, 14) << node;
  }
}

TEST_F(Bisect, FindsNeighboursInFewMoreProbes) {
  EXPECT_EQ(run({500, 501, 502}), (NodeSet{500, 501, 502}));
  EXPECT_LE(probes, 22);
}

TEST_F(Bisect, FindsScatteredNodes) {
  EXPECT_EQ(run({3, 400, 950}), (NodeSet{3, 400, 950}));
  EXPECT_LE(probes, 50);
}

TEST_F(Bisect, GivesUpSoonIfMostOfTheGraphIsNeeded) {
  EXPECT_EQ(run(graph.all_nodes()), std::nullopt);
  EXPECT_LE(probes, 60);
}

TEST_F(Bisect, StartsFromTheNodesThatAMessageNames) {
  const auto leads = [&](std::string_view message) {
    return nodes_named_by(message, graph, graph.all_nodes());
  };
  EXPECT_EQ(leads("bad node 'n50'").front(), NodeSet{50});
  EXPECT_EQ(leads("no shape for v60.").front(), NodeSet{60});
  EXPECT_THAT(leads("no kernel for Erf(13)"), ElementsAre(NodeSet{7}));
  EXPECT_THAT(leads("Address 50 of n5000"), IsEmpty());
}

class Signature : public testing::Test {
protected:
  std::string of(std::string message, Fault::Cause cause = Fault::Cause::Exception,
                 Fault::Phase phase = Fault::Phase::Run) const {
    return signatures.of(Outcome::of(Fault(phase, cause, std::move(message))));
  }

  std::shared_ptr<const Model> model = fake::make_model(fake::chain(4));
  Signatures signatures{model->graph()};
};

TEST_F(Signature, IgnoresNamesNumbersAndShapes) {
  EXPECT_EQ(of("node n1 has rank 3 at 0x7f00"), of("node x has rank 12 at 0x55aa"));
  EXPECT_EQ(of("can't fuse 'first' of [a, b]"), of("can't fuse 'second' of [c]"));
  EXPECT_EQ(of("bad type <tensor<f32> dense>"), of("bad type <scalar>"));
  EXPECT_EQ(of("bad list [[a], [b], first]"), of("bad list [[a], second]"));
}

TEST_F(Signature, TellsFailuresApart) {
  EXPECT_NE(of("bad rank"), of("bad axis"));
  EXPECT_NE(of("can't fuse it, won't try"), of("can't fold it, won't try"));
  EXPECT_NE(of("check failed: rank < 4"), of("check failed: axis < 4"));
  EXPECT_NE(of("bad"), of("bad", Fault::Cause::Crash));
  EXPECT_NE(of("bad"), of("bad", Fault::Cause::Exception, Fault::Phase::Compile));
  EXPECT_NE(of("bad"), signatures.of({.grade = Grade::Fail}));
}

TEST_F(Signature, IgnoresWhatADyingProcessPrinted) {
  EXPECT_EQ(of("SIGSEGV\nloading", Fault::Cause::Crash), of("SIGSEGV\ndone", Fault::Cause::Crash));
  EXPECT_NE(of("SIGSEGV", Fault::Cause::Crash), of("SIGABRT", Fault::Cause::Crash));
  EXPECT_EQ(of("a while", Fault::Cause::Timeout), of("ages", Fault::Cause::Timeout));
}

TEST_F(Signature, IsEmptyWithoutAFailure) {
  EXPECT_EQ(signatures.of({}), "");
  EXPECT_EQ(of("cannot tell", Fault::Cause::Skipped), "");
}

Graph language_model() {
  const std::vector<Dimension> tokens = {{.symbol = "batch"}, {.symbol = "sequence"}};
  return {{},
          {{"ids"}, {"attention_mask"}, {"lengths"}, {"cache"}},
          {{0, DType::Int64, tokens, 5},
           {1, DType::Int64, tokens},
           {2, DType::Int32, std::vector<Dimension>{{.symbol = "batch"}}},
           {3, DType::Float32, std::vector<Dimension>{{2}, {.symbol = "sequence + 1"}}}},
          {}};
}

Sample sample_of(const InputOptions& options, size_t iteration = 0) {
  return make_sample(language_model(), options, {8, true}, iteration);
}

TEST(MakeSample, MakesValidInputs) {
  const Sample sample = sample_of({});
  EXPECT_NO_THROW(check_sample(language_model(), sample, "it"));
  EXPECT_THAT(sample[0].tensor.shape(), ElementsAre(1, 8));
  EXPECT_THAT(to_integers(sample[0].tensor), Each(AllOf(Ge(0), Le(4))));
  EXPECT_THAT(to_integers(sample[1].tensor), ElementsAre(1, 1, 1, 1, 1, 1, 0, 0));
  EXPECT_THAT(to_integers(sample[2].tensor), ElementsAre(8));
  EXPECT_THAT(sample[3].tensor.shape(), ElementsAre(2, 9));
}

TEST(MakeSample, CarriesAGivenShapeToLinkedDimensions) {
  const Sample sample = sample_of({.shapes = {{"ids", {3, 5}}}});
  EXPECT_THAT(sample[1].tensor.shape(), ElementsAre(3, 5));
  EXPECT_THAT(to_integers(sample[2].tensor), ElementsAre(5, 5, 5));
  EXPECT_THAT(sample[3].tensor.shape(), ElementsAre(2, 6));
}

TEST(MakeSample, PrefersAnInputsOwnRange) {
  const Sample sample = sample_of({.ranges = {{"", {2, 3}}, {"cache", {-9, -8}}}});
  EXPECT_THAT(to_integers(sample[0].tensor), Each(AllOf(Ge(2), Le(3))));
  EXPECT_THAT(to_doubles(sample[3].tensor), Each(AllOf(Ge(-9), Le(-8))));
}

TEST(MakeSample, DependsOnTheSeedAndTheIteration) {
  const Tensor first = sample_of({})[3].tensor;
  EXPECT_TRUE(identical(sample_of({})[3].tensor, first));
  EXPECT_FALSE(identical(sample_of({.seed = 2})[3].tensor, first));
  EXPECT_FALSE(identical(sample_of({}, 1)[3].tensor, first));
}

TEST(MakeSample, RefusesOptionsThatDoNotFit) {
  EXPECT_THROW(sample_of({.shapes = {{"typo", {1}}}}), Error);
  EXPECT_THROW(sample_of({.shapes = {{"cache", {3, 4}}}}), Error);
  EXPECT_THROW(sample_of({.ranges = {{"typo", {0, 1}}}}), Error);
}

TEST(CheckSample, SaysWhatWasExpected) {
  const auto check_with = [](const NamedTensors& last) {
    return [=] {
      Sample sample = sample_of({});
      sample.pop_back();
      sample.insert(sample.end(), last.begin(), last.end());
      check_sample(language_model(), sample, "in.npz");
    };
  };
  const auto complains = [](const char* text) {
    return ThrowsMessage<Error>(
        AllOf(HasSubstr("in.npz"), HasSubstr(text), HasSubstr("float32[2, sequence + 1]")));
  };
  EXPECT_THAT(check_with({}), complains("lacks the input 'cache'"));
  EXPECT_THAT(check_with({{"typo", {DType::Float32, {2, 9}}}}), complains("'typo'"));
  EXPECT_THAT(check_with({{"cache", {DType::Float64, {2, 9}}}}), complains("float64[2, 9]"));
  EXPECT_THAT(check_with({{"cache", {DType::Float32, {3, 9}}}}), complains("float32[3, 9]"));
  EXPECT_THAT(check_with({{"cache", {DType::Float32, {2}}}}), complains("float32[2]"));
}

} // namespace
} // namespace culpa
