#include "culpa/watch/call_recorder.h"

#include <cmath>

#include <gmock/gmock.h>

#include "culpa/support/error.h"
#include "watch/calls.h"

namespace culpa {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

CallRecorder::Complaint submit(CallRecorder& recorder, Call call, std::string source = "a.py:1") {
  call.number = recorder.begin_call(call.name);
  call.source = std::move(source);
  return recorder.judge(call);
}

Call saveable(Call call) {
  call.save = [](const fs::path&) { return SavedProgram(); };
  return call;
}

TEST(CallRecorder, PassesOnlyARunThatWasCheckedAndEnded) {
  CallRecorder recorder({});
  recorder.begin_call("add");
  EXPECT_EQ(recorder.report().verdict, Verdict::Inconclusive);
  EXPECT_THAT(recorder.report().unchecked, ElementsAre(Unchecked{"add", "it did not finish"}));

  EXPECT_THAT(submit(recorder, right_call()).text, IsEmpty());
  EXPECT_EQ(recorder.report().verdict, Verdict::Pass);

  recorder.amend([](Report& report) { report.stopped = "it was interrupted"; });
  EXPECT_EQ(recorder.report().verdict, Verdict::Inconclusive);
}

TEST(CallRecorder, HasOneCulpritForEachNameAndLine) {
  CallRecorder recorder({});
  EXPECT_TRUE(submit(recorder, wrong_call()).is_new);
  EXPECT_FALSE(submit(recorder, wrong_call()).is_new);
  EXPECT_TRUE(submit(recorder, wrong_call(), "a.py:2").is_new);

  const Report report = recorder.report();
  EXPECT_EQ(report.verdict, Verdict::Fail);
  ASSERT_EQ(report.culprits.size(), 2);
  EXPECT_THAT(report.culprits[0].notes, Contains("It is the first of 2 such calls."));
  EXPECT_EQ(report.culprits[0].group, report.culprits[1].group);
}

TEST(CallRecorder, AWholeGraphFailsTheRunWithoutACulprit) {
  CallRecorder recorder({});
  submit(recorder, right_call());
  EXPECT_THAT(recorder.judge_whole(wrong_call(), "Hunt it.").text, HasSubstr("Hunt it."));
  EXPECT_EQ(recorder.report().verdict, Verdict::Fail);
  EXPECT_THAT(recorder.report().culprits, IsEmpty());

  submit(recorder, wrong_call());
  EXPECT_FALSE(recorder.report().has_unexplained_failure);
  EXPECT_THAT(recorder.report().notes, IsEmpty());
}

TEST(CallRecorder, AnExporterMakesTheBlameUnclear) {
  CallRecorder recorder({});
  recorder.describe({.backend = {.exporter = "torch.onnx"}});
  submit(recorder, wrong_call());
  EXPECT_EQ(recorder.report().culprits.at(0).blame, Blame::Unclear);
}

TEST(CallRecorder, NamesTheEarliestCallToMakeANan) {
  CallRecorder recorder({});
  for (const size_t number : {3, 2, 1, 4}) {
    Call call = call_giving({NAN}, {NAN});
    call.number = number;
    call.inputs = {floats({number == 1 ? NAN : 0.0})};
    recorder.mark_unchecked(call, "it is random");
  }
  const WatchRecord watch = recorder.report().watch.value_or(WatchRecord());
  EXPECT_EQ(watch.first_nan.value_or(CallRecord()).number, 2);
}

TEST(CallRecorder, AResetKeepsOnlyTheRunsDescription) {
  CallRecorder recorder({});
  recorder.describe({.program = "train.py"});
  submit(recorder, wrong_call());
  recorder.reset();
  EXPECT_EQ(recorder.report().verdict, Verdict::Inconclusive);
  EXPECT_EQ(recorder.report().model, "train.py");
  EXPECT_TRUE(submit(recorder, wrong_call()).is_new);
}

TEST(CallRecorder, DumpsStopAtTheirCap) {
  CallRecorder recorder({.max_dump_bytes = 40},
                        [](const std::string& name, const auto&) { return fs::path(name); });
  submit(recorder, saveable(wrong_call()));
  submit(recorder, saveable(wrong_call()), "a.py:2");
  const Report report = recorder.report();
  EXPECT_EQ(report.culprits.at(0).reproducer, "culprit-1");
  EXPECT_THAT(report.culprits.at(1).notes, Contains(HasSubstr("past their cap of 40")));
}

TEST(CallRecorder, AFullDiskCostsOnlyTheDump) {
  CallRecorder recorder(
      {}, [](const std::string&, const auto&) -> fs::path { throw Error("no space is left"); });
  submit(recorder, saveable(wrong_call()));
  EXPECT_THAT(recorder.report().culprits.at(0).notes, Contains(HasSubstr("no space is left")));
}

} // namespace
} // namespace culpa
