#include "culpa/hunt/hunt.h"

#include <algorithm>
#include <set>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "culpa/hunt/prober.h"
#include "culpa/hunt/reference_run.h"
#include "culpa/hunt/workaround.h"
#include "culpa/support/error.h"
#include "culpa/support/machine.h"
#include "culpa/support/scratch.h"
#include "hunt/fake.h"

namespace culpa {
namespace {

using namespace fake;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using Cause = Fault::Cause;
using Phase = Fault::Phase;
using NodeSets = std::vector<NodeSet>;

NodeSet nodes_of(const Finding& finding) {
  NodeSet nodes;
  for (const NodeRecord& node : finding.nodes)
    nodes.push_back(static_cast<NodeId>(node.position));
  return nodes;
}

NodeSets nodes_of(const std::vector<Finding>& findings) {
  NodeSets sets;
  sets.reserve(findings.size());
  for (const Finding& finding : findings)
    sets.push_back(nodes_of(finding));
  std::ranges::sort(sets);
  return sets;
}

NodeSets nodes_of(const std::vector<Bug>& bugs) {
  NodeSets sets(bugs.size());
  std::ranges::transform(bugs, sets.begin(), &Bug::nodes);
  std::ranges::sort(sets);
  return sets;
}

const Finding& culprit_at(const Report& report, NodeId node) {
  const auto found = std::ranges::find_if(
      report.culprits, [&](const Finding& finding) { return holds(nodes_of(finding), node); });
  return report.culprits.at(found - report.culprits.begin());
}

class Hunting : public testing::Test {
protected:
  FakeLibrary& library(const std::string& name) { return backends.libraries.at(name); }

  Report run(const std::vector<Step>& steps) {
    Progress progress;
    HuntContext context{options, backends, progress};
    return (searches ? hunt : check)(make_model(steps), {}, context);
  }

  /// Plants the bugs in the target, and expects the hunt to find them and nothing else.
  Report find(const std::vector<Step>& steps, const std::vector<Bug>& bugs) {
    library("target").bugs = bugs;
    Report report = run(steps);
    EXPECT_EQ(nodes_of(report.culprits), nodes_of(bugs));
    EXPECT_EQ(report.verdict, Verdict::Fail);
    EXPECT_TRUE(report.healed);
    return report;
  }

  Libraries backends;
  bool searches = true;
  HuntOptions options{.target = {"target"}, .inputs = {.ranges = {{"", {1.2, 1.6}}}}};
};

TEST_F(Hunting, PassesAHealthyTarget) {
  library("target").drift = 1;
  const Report report = run(chain(200));
  EXPECT_EQ(report.verdict, Verdict::Pass);
  EXPECT_THAT(report.culprits, IsEmpty());
  EXPECT_THAT(report.suspects, IsEmpty());
  EXPECT_THAT(report.unchecked, IsEmpty());
  EXPECT_FALSE(report.healed);
}

TEST_F(Hunting, RefusesATargetThatIsNotInstalled) {
  options.target = {"absent"};
  EXPECT_THROW(run(chain(4)), Error);
}

TEST_F(Hunting, FindsOneCrashWhereverItLies) {
  for (const NodeId node : {0, 1, 2, 5, 6, 7, 8, 63, 250, 499, 500, 501, 777, 997, 998, 999}) {
    SCOPED_TRACE(node);
    const Report report = find(chain(1000), {crash({node})});
    EXPECT_LE(report.compiles, 15);
    EXPECT_EQ(culprit_at(report, node).kind, Kind::Crash);
    EXPECT_EQ(culprit_at(report, node).blame, Blame::Target);
    EXPECT_FALSE(culprit_at(report, node).flaky);
  }
}

TEST_F(Hunting, FindsTwoDistantOpsThatCrashOnlyTogether) {
  for (const NodeId node : {0, 1, 123, 200, 399}) {
    SCOPED_TRACE(node);
    EXPECT_LE(find(chain(1000), {crash({node, node + 600})}).compiles, 60);
  }
}

TEST_F(Hunting, FindsAHang) {
  const Report report = find(chain(1000), {fault({321}, Phase::Run, Cause::Timeout, "it hung")});
  EXPECT_EQ(culprit_at(report, 321).kind, Kind::Timeout);
  EXPECT_LE(report.compiles, 15);
}

TEST_F(Hunting, TriesTheNodeThatAMessageNamesFirst) {
  const Report report = find(
      chain(1000), {fault({612}, Phase::Compile, Cause::Exception, "bad rank in node (n612)")});
  EXPECT_EQ(culprit_at(report, 612).kind, Kind::CompileError);
  EXPECT_EQ(report.compiles, 2);
}

TEST_F(Hunting, IsNotMisledByAMessageThatNamesAnotherNode) {
  find(chain(200), {fault({150}, Phase::Compile, Cause::Exception, "bad rank in node (n12)")});
}

TEST_F(Hunting, FindsAFailureOfTheSecondCall) {
  for (Bug bug : {crash({70}), wrong_value({70}), bad_fusion(70, 3)}) {
    bug.when = Bug::When::SecondCall;
    const Report report = find(chain(200), {bug});
    EXPECT_EQ(culprit_at(report, 70).call, 2);
    EXPECT_FALSE(culprit_at(report, 70).flaky);
  }
}

/// A failure that shows one time in three is missed by these once in 650 hunts.
constexpr size_t kEnoughAttempts = 16;

class FlakyHunting : public Hunting,
                     public testing::WithParamInterface<std::tuple<Bug::When, bool>> {};

TEST_P(FlakyHunting, FindsTheCulpritAndItsRate) {
  const auto [when, crashes] = GetParam();
  options.attempts = kEnoughAttempts;
  for (backends.seed = 0; backends.seed < 3; ++backends.seed) {
    SCOPED_TRACE(backends.seed);
    const auto node = static_cast<NodeId>((backends.seed * 277 + 130) % 1000);
    Bug bug = crashes ? crash({node}) : wrong_value({node});
    bug.when = when;
    const Report report = find(chain(1000), {bug});
    const Finding& culprit = culprit_at(report, node);
    EXPECT_EQ(culprit.kind, crashes ? Kind::Crash : Kind::WrongValue);
    ASSERT_TRUE(culprit.flaky);
    EXPECT_GT(culprit.flaky->failures, 0);
    EXPECT_LT(culprit.flaky->failures, culprit.flaky->attempts);
  }
}

TEST_P(FlakyHunting, FindsOpsThatAreGuiltyTogether) {
  const auto [when, crashes] = GetParam();
  options.attempts = kEnoughAttempts;
  for (backends.seed = 0; backends.seed < 16; ++backends.seed) {
    SCOPED_TRACE(backends.seed);
    Bug bug = crashes ? crash({11, 47}) : bad_fusion(20, 4);
    bug.when = when;
    find(chain(60), {bug});
  }
}

// With one attempt, most hunts never see the failure. Those that do must narrow it down.
TEST_P(FlakyHunting, NarrowsAFailureThatWasSeenOnce) {
  const auto [when, crashes] = GetParam();
  options.attempts = 1;
  Bug bug = crashes ? crash({11, 47}) : bad_fusion(20, 4);
  bug.when = when;
  library("target").bugs = {bug};
  size_t seen = 0;
  for (backends.seed = 0; backends.seed < 24; ++backends.seed) {
    SCOPED_TRACE(backends.seed);
    const Report report = run(chain(60));
    if (report.failure.empty() && !report.mismatch)
      continue;
    ++seen;
    ASSERT_EQ(nodes_of(report.culprits), NodeSets{bug.nodes});
    EXPECT_TRUE(report.culprits[0].flaky);
  }
  EXPECT_GE(seen, 4);
}

INSTANTIATE_TEST_SUITE_P(OneTimeInThree, FlakyHunting,
                         testing::Combine(testing::Values(Bug::When::OneCallInThree,
                                                          Bug::When::OneCompileInThree),
                                          testing::Bool()));

TEST_F(Hunting, TriesAPassingModelAStatedNumberOfTimes) {
  // One more compile runs each node alone.
  EXPECT_EQ(run(chain(20)).total_compiles, 2 + 1);
  options.attempts = 7;
  EXPECT_EQ(run(chain(20)).total_compiles, 7 + 1);
}

TEST_F(Hunting, NeverPassesAModelThatWasSeenToFail) {
  for (Bug bug : {crash({5}), wrong_value({5})}) {
    bug.when = Bug::When::FirstCompile;
    library("target").bugs = {bug};
    const Report report = run(chain(10));
    EXPECT_EQ(report.verdict, Verdict::Fail);
    EXPECT_THAT(report.culprits, IsEmpty());
  }
}

TEST_F(Hunting, BlamesNobodyForMemoryThatOthersHeld) {
  Bug bug = fault({5}, Phase::Run, Cause::Memory, "CUDA out of memory");
  bug.when = Bug::When::FirstCompile;
  library("target").bugs = {bug};
  EXPECT_EQ(run(chain(10)).verdict, Verdict::Pass);
}

TEST_F(Hunting, FindsAFusionBugThatExposureHides) {
  for (const NodeId first : {0, 13, 29, 500, 994}) {
    SCOPED_TRACE(first);
    const Report report = find(chain(1000), {bad_fusion(first, 6)});
    EXPECT_LE(report.compiles, 8);
    EXPECT_EQ(culprit_at(report, first).kind, Kind::WrongValue);
    EXPECT_TRUE(culprit_at(report, first).mismatch);
  }
}

// Without the node that forgets it, the chaos shows, and looks as wrong as the bug does.
TEST_F(Hunting, IsNotMisledByAGrossErrorThatIsOnlyNoise) {
  library("target").drift = 1;
  for (const Bug& bug : {bad_fusion(2, 2), bad_fusion(0, 4)})
    EXPECT_LE(find(chain(4, {{1, "Chaos"}, {2, "Forget"}}), {bug}).compiles, 9);
}

TEST_F(Hunting, PassesAChaoticModelWhoseNodesAreRight) {
  library("target").drift = 1;
  const Report report = run(chain(40, {{20, "Chaos"}}));
  EXPECT_EQ(report.verdict, Verdict::Pass);
  EXPECT_THAT(report.culprits, IsEmpty());
}

TEST_F(Hunting, FindsAGrossErrorThatLaterNodesDilute) {
  std::map<NodeId, std::string> fading;
  for (NodeId node = 60; node < 100; ++node)
    fading[node] = "Fade";
  for (const bool is_hunt : {true, false})
    for (const auto& steps :
         {chain(100, fading), chain(100, {{60, "Forget"}}), chain(62, {{60, "Forget"}})})
      for (const Bug& bug : {bad_fusion(57, 3, "FuseNorm"), wrong_value({59})}) {
        searches = is_hunt;
        library("target").bugs = {bug};
        const Report report = run(steps);
        EXPECT_EQ(report.verdict, Verdict::Fail);
        ASSERT_EQ(nodes_of(report.culprits), NodeSets{bug.nodes});
        EXPECT_THAT(report.culprits[0].notes, Contains(HasSubstr("dilute")));
      }
}

TEST_F(Hunting, TriesAWorkaroundWhereADilutedErrorShows) {
  const Report report = find(chain(8, {{5, "Forget"}}), {bad_fusion(2, 3, "Unlisted")});
  ASSERT_TRUE(report.workaround);
  EXPECT_EQ(report.workaround->spec, "target:opt=none");
  EXPECT_FALSE(find(chain(8, {{5, "Forget"}}), {bad_fusion(2, 3)}).workaround);
}

TEST_F(Hunting, FindsAResultThatIsKeptFromAnEarlierCall) {
  for (const size_t attempts : {0, 1}) {
    // With one attempt, only the later samples can show it.
    options.attempts = attempts;
    options.inputs.iterations = 1 + 2 * attempts;
    const Report report = find(chain(30), {{{17}, Bug::Effect::Stale}});
    EXPECT_EQ(culprit_at(report, 17).call, 2);
    EXPECT_FALSE(culprit_at(report, 17).flaky);
  }
}

TEST_F(Hunting, CompilesOnceForAllLaterSamples) {
  options.inputs.iterations = 2;
  const size_t compiles = run(chain(20)).total_compiles;
  options.inputs.iterations = 9;
  EXPECT_EQ(run(chain(20)).total_compiles, compiles);
}

TEST_F(Hunting, KeepsToOneProgramAtATime) {
  library("target").programs_loaded = std::make_shared<std::atomic<int>>(0);
  find(chain(200), {bad_fusion(90, 5), bad_fusion(170, 2)});
}

TEST_F(Hunting, MeasuresTheNoiseOfACulpritOnce) {
  library("target").bugs = {wrong_value({1}), wrong_value({2})};
  Progress progress;
  HuntContext context{options, backends, progress};
  const std::shared_ptr<const Model> model = make_model(chain(4));
  const ReferenceRun baseline = run_reference(context, *model, {});
  const Prober prober(context, model, backends.open(options.target, ""), baseline.reference);
  const auto compiles_for = [&](NodeId node) {
    const size_t before = baseline.reference->compiles();
    EXPECT_TRUE(prober.probe(prober.cut({{node}, baseline.first})).fails());
    return baseline.reference->compiles() - before;
  };
  EXPECT_EQ(compiles_for(1), 1);
  EXPECT_EQ(compiles_for(1), 0);
  EXPECT_EQ(compiles_for(2), 1);
  EXPECT_EQ(compiles_for(1), 0);
}

TEST_F(Hunting, RunsProgramsAtOnceOnlyWhereTheyCannotHarmEachOther) {
  const auto jobs_on = [&](const std::string& device, size_t bytes = 0) {
    library("reference").device = "cpu";
    library("target").device = device;
    Progress progress;
    HuntContext context{options, backends, progress};
    const std::shared_ptr<const Model> model = make_model(chain(4));
    return Prober(context, model, backends.open(options.target, ""),
                  run_reference(context, *model, {}).reference)
        .jobs_for(bytes);
  };
  const bool has_room = usable_cpus() > 1 && memory_limit(0) >= size_t{4} << 30;
  EXPECT_EQ(jobs_on("cpu") > 1, has_room);
  EXPECT_EQ(jobs_on("cpu", memory_limit(0) / 4), 1);
  EXPECT_EQ(jobs_on("cuda:0"), 1);
  EXPECT_EQ(jobs_on(""), 1);
  options.timeout = 5;
  EXPECT_EQ(jobs_on("cpu"), 1);
  options.jobs = 3;
  EXPECT_EQ(jobs_on("cuda:0"), 3);
}

TEST_F(Hunting, NamesThePassAndTheWorkaroundOnSeveralThreads) {
  options.jobs = 4;
  library("target").bugs = {bad_fusion(90, 5, "FuseNorm")};
  const Report report = run(chain(200));
  ASSERT_EQ(report.culprits.size(), 1);
  EXPECT_THAT(report.culprits.front().passes, ElementsAre("FuseNorm"));
  EXPECT_TRUE(report.healed);
  EXPECT_TRUE(report.workaround);
}

TEST_F(Hunting, FindsEveryUseOfALackingOpBeforeItRunsTheRest) {
  options.explain = false;
  const auto compiles_with = [&](const std::string& message) {
    library("target").bugs = {fault({30}, Phase::Compile, Cause::Exception, message),
                              fault({60}, Phase::Compile, Cause::Exception, message)};
    const Report report = run(chain(90, {{30, "Erf"}, {60, "Erf"}}));
    EXPECT_THAT(nodes_of(report.culprits), ElementsAre(NodeSet{30}, NodeSet{60}));
    EXPECT_TRUE(report.healed);
    return report.compiles;
  };
  EXPECT_EQ(compiles_with("Erf is not supported") + 1, compiles_with("Erf broke"));
}

TEST_F(Hunting, MakesOneTrialOfTheWholeModelOnce) {
  Progress progress;
  HuntContext context{options, backends, progress};
  const std::shared_ptr<const Model> model = make_model(chain(4));
  const ReferenceRun baseline = run_reference(context, *model, {});
  library("target").bugs = {bad_fusion(1, 2, "FuseNorm")};
  const Prober prober(context, model, backends.open(options.target, ""), baseline.reference);
  const Prober cured = prober.on(options.target.with({{"disable", "FuseNorm"}}), prober.purpose);
  const Cut whole = untouched(model->graph(), baseline.first);
  Trials trials;
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(trials.run(prober, whole).fails());
    EXPECT_TRUE(trials.run(cured, whole).passes());
  }
  EXPECT_EQ(context.compiles, 2);
}

TEST_F(Hunting, IsNotHealedIfTheRestCannotBeJudged) {
  library("reference").has_fragile_shapes = true;
  library("target").bugs = {crash({10}), fault({30}, Phase::Run, Cause::Exception, "bad shape")};
  const Report report = run(chain(40));
  EXPECT_THAT(nodes_of(report.culprits), ElementsAre(NodeSet{10}));
  EXPECT_THAT(report.unchecked, Contains(Field(&Unchecked::reason, HasSubstr("change a shape"))));
  EXPECT_FALSE(report.healed);
}

TEST_F(Hunting, FindsTwoFusionBugsInOneWindow) {
  find(chain(200), {bad_fusion(66, 4), bad_fusion(72, 3)});
  find(chain(200), {bad_fusion(66, 3), bad_fusion(69, 3)});
}

TEST_F(Hunting, FindsDistantOpsThatAreWrongOnlyTogether) {
  find(chain(300), {wrong_value({20, 250})});
}

TEST_F(Hunting, FindsBugsOfMixedKindsAndGroupsRepeats) {
  const Report report =
      find(chain(300, {{30, "Erf"}, {130, "Erf"}, {230, "Erf"}, {50, "Tan"}, {250, "Tan"}}),
           {crash({30}), crash({130}), crash({230}), wrong_value({50}), wrong_value({250}),
            bad_fusion(100, 4), fault({170}, Phase::Compile, Cause::Exception, "not implemented"),
            fault({190}, Phase::Run, Cause::Memory, "out of memory"), Bug{{280}, Bug::Effect::Nan},
            Bug{{299}, Bug::Effect::WrongShape}});
  const std::map<NodeId, Kind> kinds = {{30, Kind::Crash},       {50, Kind::WrongValue},
                                        {100, Kind::WrongValue}, {170, Kind::Unsupported},
                                        {190, Kind::Memory},     {280, Kind::Nan},
                                        {299, Kind::WrongShape}};
  std::set<size_t> groups;
  for (const auto& [node, kind] : kinds) {
    EXPECT_EQ(culprit_at(report, node).kind, kind) << node;
    groups.insert(culprit_at(report, node).group);
  }
  EXPECT_EQ(groups.size(), kinds.size());
  EXPECT_EQ(culprit_at(report, 130).group, culprit_at(report, 30).group);
  EXPECT_EQ(culprit_at(report, 230).group, culprit_at(report, 30).group);
  EXPECT_EQ(culprit_at(report, 250).group, culprit_at(report, 50).group);
}

TEST_F(Hunting, NeverMixesTwoCrashes) {
  const Report report = find(
      chain(200), {crash({20, 180}, "killed by SIGSEGV"), crash({60, 90}, "killed by SIGABRT")});
  EXPECT_EQ(culprit_at(report, 20).message, "killed by SIGSEGV");
  EXPECT_EQ(culprit_at(report, 60).message, "killed by SIGABRT");
  EXPECT_THAT(report.suspects, IsEmpty());
}

TEST_F(Hunting, NarrowsALookAlikeThatHoldsAnotherBug) {
  find(chain(12), {crash({4, 5}), crash({9})});
}

TEST_F(Hunting, InventsNoCulpritForGradualError) {
  for (const float drift : {10.0F, 14.0F, 18.0F, 24.0F, 36.0F}) {
    SCOPED_TRACE(drift);
    library("target").drift = drift;
    const Report report = run(chain(400));
    EXPECT_EQ(report.verdict, Verdict::Fail);
    EXPECT_THAT(nodes_of(report.culprits), IsEmpty());
    EXPECT_FALSE(report.healed);
    ASSERT_EQ(report.rows.size(), 400);
    EXPECT_EQ(report.rows.front().accumulated.verdict, "pass");
    EXPECT_EQ(report.rows.back().accumulated.verdict, "fail");
    EXPECT_EQ(report.rows.back().local.verdict, "pass");
  }
}

TEST_F(Hunting, ReportsUndeclaredPrecisionOnce) {
  for (const DType precision : {DType::Float16, DType::BFloat16}) {
    library("target").precision = precision;
    const Report report = run(chain(100));
    ASSERT_EQ(report.culprits.size(), 1);
    EXPECT_EQ(report.culprits[0].kind, Kind::Precision);
    EXPECT_THAT(report.culprits[0].notes,
                Contains(HasSubstr(fmt::format(" {} ", name_of(precision)))));
    EXPECT_EQ(report.verdict, Verdict::Fail);
  }
}

TEST_F(Hunting, AllowsForDeclaredPrecisionAndStillFindsBugs) {
  for (const DType precision : {DType::Float16, DType::BFloat16}) {
    library("target") = {.precision = precision, .declares_precision = true};
    EXPECT_EQ(run(chain(100)).verdict, Verdict::Pass);
    find(chain(100), {wrong_value({42})});
  }
}

TEST_F(Hunting, BlamesAWrongReference) {
  library("reference").bugs = {wrong_value({17})};
  const Report report = run(chain(50));
  ASSERT_EQ(nodes_of(report.culprits), NodeSets{{17}});
  EXPECT_EQ(report.culprits[0].blame, Blame::Reference);
  EXPECT_THAT(report.culprits[0].witness, HasSubstr("witness"));
  EXPECT_EQ(report.verdict, Verdict::Fail);
  EXPECT_FALSE(report.workaround);
}

TEST_F(Hunting, LeavesBlameUnclearWithNoWitness) {
  EXPECT_EQ(culprit_at(find(chain(50), {wrong_value({17})}), 17).blame, Blame::Target);
  backends.libraries.erase("witness");
  EXPECT_EQ(culprit_at(find(chain(50), {wrong_value({17})}), 17).blame, Blame::Unclear);
}

TEST_F(Hunting, CatchesASharedKernelWithAThirdBackEnd) {
  options.target = {"reference"};
  library("reference").bugs = {wrong_value({17})};
  Report report = run(chain(50));
  EXPECT_EQ(report.verdict, Verdict::Inconclusive);
  EXPECT_EQ(nodes_of(report.suspects), NodeSets{{17}});

  backends.libraries["arbiter"] = {};
  report = run(chain(50));
  EXPECT_EQ(report.verdict, Verdict::Fail);
  ASSERT_EQ(nodes_of(report.culprits), NodeSets{{17}});
  EXPECT_EQ(report.culprits[0].blame, Blame::Target);
}

TEST_F(Hunting, PassesThoughTheSecondOpinionIsItselfWrong) {
  options.target = {"reference"};
  library("witness").bugs = {wrong_value({17})};
  backends.libraries["arbiter"] = {};
  const Report report = run(chain(50));
  EXPECT_EQ(report.verdict, Verdict::Pass);
  EXPECT_THAT(report.notes, Contains(HasSubstr("is itself wrong")));
}

TEST_F(Hunting, LetsAFourthBackEndOutvoteAWitnessThatIsWrongOnlyAsAWhole) {
  options = {.target = {"reference"}, .inputs = options.inputs};
  searches = false;
  library("witness").bugs = {wrong_value({5, 6})};
  EXPECT_EQ(run(chain(20)).verdict, Verdict::Inconclusive);
  backends.libraries["arbiter"] = library("witness");
  EXPECT_EQ(run(chain(20)).verdict, Verdict::Inconclusive);
  backends.libraries["arbiter"] = {};
  EXPECT_EQ(run(chain(20)).verdict, Verdict::Pass);
}

TEST_F(Hunting, SaysWhetherSharedKernelsWereChecked) {
  options.target = {"reference"};
  Report report = run(chain(50));
  EXPECT_EQ(report.verdict, Verdict::Pass);
  EXPECT_THAT(report.unchecked, IsEmpty());

  backends.libraries.erase("witness");
  report = run(chain(50));
  EXPECT_EQ(report.verdict, Verdict::Inconclusive);
  EXPECT_EQ(report.unchecked.size(), 50);

  options.reference = Spec::parse("reference:opt=none");
  report = run(chain(50));
  EXPECT_EQ(report.verdict, Verdict::Pass);
  EXPECT_EQ(report.unchecked.size(), 50);
}

TEST_F(Hunting, AsksEachOracleAboutTheNodesThatTheLastCouldNotRun) {
  options.target = {"reference"};
  const std::vector<Step> steps = chain(50, {{17, "Odd"}});
  library("witness").bugs = {fault({17}, Phase::Compile, Cause::Exception, "not implemented")};
  const Report report = run(steps);
  EXPECT_EQ(report.verdict, Verdict::Inconclusive);
  EXPECT_THAT(report.unchecked, ElementsAre(Field(&Unchecked::name, "n17")));

  backends.libraries["arbiter"] = {};
  EXPECT_EQ(run(steps).verdict, Verdict::Pass);
  library("reference").bugs = {wrong_value({30})};
  EXPECT_EQ(nodes_of(run(steps).culprits), NodeSets{{30}});
}

TEST_F(Hunting, OnlySuspectsAPieceThatFailsInARightModel) {
  // A wrong shape shows only where its value is exposed.
  library("target").bugs = {{{17}, Bug::Effect::WrongShape}};
  const Report report = run(chain(50));
  EXPECT_EQ(report.verdict, Verdict::Pass);
  EXPECT_THAT(report.culprits, IsEmpty());
  EXPECT_EQ(nodes_of(report.suspects), NodeSets{{17}});
}

TEST_F(Hunting, OnlySuspectsAPieceThatIsNotWhyTheModelFails) {
  library("target").bugs = {{{17}, Bug::Effect::WrongShape}, wrong_value({30})};
  const Report report = run(chain(50));
  EXPECT_EQ(nodes_of(report.culprits), NodeSets{{30}});
  EXPECT_EQ(nodes_of(report.suspects), NodeSets{{17}});
}

TEST_F(Hunting, DoubtsACulpritWithoutWhichTheModelIsJustAsWrong) {
  // The second is too large to be a culprit.
  library("target").bugs = {{{1}, Bug::Effect::WrongShape}, bad_fusion(5, 45)};
  const Report report = run(chain(50));
  EXPECT_FALSE(report.healed);
  EXPECT_EQ(culprit_at(report, 1).blame, Blame::Unclear);
}

TEST_F(Hunting, NamesNoPassThatCuresOnlyTheCulprit) {
  // Without that pass, the same nodes go wrong with a distant one.
  library("target").bugs = {bad_fusion(10, 3, "FuseNorm"), wrong_value({10, 11, 12, 90})};
  const Report report = run(chain(100));
  ASSERT_EQ(nodes_of(report.culprits), (NodeSets{{10, 11, 12}}));
  EXPECT_THAT(report.culprits[0].passes, IsEmpty());
  EXPECT_FALSE(report.workaround);
}

TEST_F(Hunting, NamesTheGuiltyPassesAndDisablesThem) {
  const Report report =
      find(chain(100), {bad_fusion(10, 3, "FuseNorm"), bad_fusion(71, 4, "FuseGelu")});
  EXPECT_THAT(culprit_at(report, 10).passes, ElementsAre("FuseNorm"));
  EXPECT_THAT(culprit_at(report, 71).passes, ElementsAre("FuseGelu"));
  ASSERT_TRUE(report.workaround);
  options.target = Spec::parse(report.workaround->spec);
  EXPECT_EQ(options.target.option("opt"), "");
  EXPECT_EQ(run(chain(100)).verdict, Verdict::Pass);
}

TEST_F(Hunting, FallsBackOnOtherOptionsWhereNoPassCanBeDisabled) {
  const Report report = find(chain(50), {bad_fusion(10, 3, "Unlisted")});
  EXPECT_THAT(culprit_at(report, 10).passes, IsEmpty());
  ASSERT_TRUE(report.workaround);
  EXPECT_EQ(report.workaround->spec, "target:opt=none");
}

TEST_F(Hunting, OffersNoWorkaroundThatFails) {
  EXPECT_FALSE(find(chain(50), {bad_fusion(10, 3, "FuseNorm"), wrong_value({40})}).workaround);
}

TEST_F(Hunting, ChecksWithoutSearching) {
  searches = false;
  library("target").bugs = {wrong_value({17})};
  const Report report = run(chain(50));
  EXPECT_EQ(report.verdict, Verdict::Fail);
  ASSERT_EQ(report.rows.size(), 50);
  for (size_t node = 0; node < report.rows.size(); ++node) {
    EXPECT_EQ(report.rows[node].local.verdict, node == 17 ? "fail" : "pass");
    EXPECT_EQ(report.rows[node].accumulated.verdict, node >= 17 ? "fail" : "pass");
  }
}

TEST_F(Hunting, ResumesFromTheCache) {
  const Scratch scratch;
  options.cache = scratch.folder();
  library("target") = {.bugs = {crash({700})}, .compile_limit = 8};
  const Report stopped = run(chain(1000));
  EXPECT_EQ(stopped.stopped, "it was interrupted");
  EXPECT_EQ(stopped.verdict, Verdict::Fail);
  EXPECT_FALSE(stopped.healed);
  ASSERT_EQ(stopped.suspects.size(), 1);
  EXPECT_THAT(nodes_of(stopped.suspects[0]), Contains(700));

  library("target") = {};
  EXPECT_GE(find(chain(1000), {crash({700})}).cached_compiles, 6);
}

TEST_F(Hunting, NeverPassesWhenStoppedEarly) {
  library("target").bugs = {bad_fusion(10, 3, "FuseNorm"), crash({30})};
  const size_t all = run(chain(40)).total_compiles;
  for (size_t limit = 0; limit < all; ++limit) {
    library("target").compile_limit = limit;
    EXPECT_EQ(run(chain(40)).verdict, limit == 0 ? Verdict::Inconclusive : Verdict::Fail) << limit;
  }
}

TEST_F(Hunting, PassesOverDamageInTheCache) {
  const Scratch scratch;
  options.cache = scratch.folder();
  find(chain(200), {crash({150})});
  const size_t intact = find(chain(200), {crash({150})}).cached_compiles;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(scratch.folder()))
    if (entry.is_regular_file()) {
      std::string text = read_file(entry.path());
      text[text.size() / 2] ^= 1;
      write_file(entry.path(), "junk" + text.substr(0, text.size() - 9));
    }
  const size_t damaged = find(chain(200), {crash({150})}).cached_compiles;
  EXPECT_GT(damaged, 0);
  EXPECT_LT(damaged, intact);
}

TEST_F(Hunting, WorksWithACacheThatCannotBeWritten) {
  Scratch scratch;
  options.cache = scratch.new_path(".file");
  write_file(options.cache, "");
  find(chain(50), {crash({20})});
}

TEST_F(Hunting, FindsTheSameCulpritsInSmallBatchesOnSeveralThreads) {
  options.max_memory = 64 << 10;
  for (const size_t jobs : {1, 4}) {
    options.jobs = jobs;
    find(chain(200), {wrong_value({20}), bad_fusion(90, 5), crash({140}), bad_fusion(170, 2)});
  }
}

size_t below(size_t limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<size_t>(0, limit));
}

/// A chain with skip connections.
std::vector<Step> pick_steps() {
  std::vector<Step> steps = chain(2 + below(80));
  for (size_t node = 1; node < steps.size(); ++node)
    if (below(4) == 3)
      steps[node].operands.push_back(static_cast<ValueId>(below(node)));
  return steps;
}

/// Bugs that share no node, and that all show in the whole model.
std::vector<Bug> pick_bugs(const Graph& graph) {
  const size_t size = graph.nodes().size();
  std::vector<Bug> bugs;
  NodeSet taken;
  for (size_t left = 1 + below(4); left > 0; --left) {
    const auto first = static_cast<NodeId>(below(size));
    Bug bug = bad_fusion(first, 1 + below(std::min<size_t>(5, size - first)));
    bug.needs_fusion = std::all_of(bug.nodes.begin(), bug.nodes.end() - 1, [&](NodeId node) {
      return without(graph.consumers(node), bug.nodes).empty();
    });
    if (below(3) == 2) {
      bug.nodes = make_set({first, static_cast<NodeId>(below(size))});
      bug.needs_fusion = false;
    }
    if (const size_t kind = below(4); kind > 1) {
      bug.effect = Bug::Effect::Fault;
      bug.fault.emplace(kind == 2 ? Phase::Compile : Phase::Run, Cause::Crash, "killed");
    }
    if (!overlap(bug.nodes, taken)) {
      taken = with(taken, bug.nodes);
      bugs.push_back(std::move(bug));
    }
  }
  return bugs;
}

// A planted bug fails alone and has no node to spare, and without all of them the model is right.
TEST_F(Hunting, FindsExactlyThePlantedBugsInRandomGraphs) {
  EXPECT_TRUE(rc::check([&] {
    const std::vector<Step> steps = pick_steps();
    library("target").bugs = pick_bugs(make_model(steps)->graph());
    const Report report = run(steps);
    RC_ASSERT(nodes_of(report.culprits) == nodes_of(library("target").bugs));
    RC_ASSERT(report.healed);
  }));
}

} // namespace
} // namespace culpa
