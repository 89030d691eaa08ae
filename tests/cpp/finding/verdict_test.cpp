#include "culpa/finding/verdict.h"

#include <gmock/gmock.h>

#include "culpa/finding/json.h"
#include "culpa/finding/known.h"
#include "culpa/support/scratch.h"

namespace culpa {
namespace {

using enum Verdict;

Report concluded(Report report) {
  report.verdict = verdict_of(report);
  return report;
}

Report passing() { return concluded({.has_enough_evidence = true}); }

/// As when the target overruns the default timeout.
Report too_slow() { return concluded({.failure = "it did not finish"}); }

Report healed_without(const std::string& node) {
  return concluded({.mismatch = Mismatch{.value = "y", .relative_rms_error = 1},
                    .culprits = {{.nodes = {{node, "Sub"}}, .group = 1}},
                    .healed = true,
                    .has_enough_evidence = true});
}

Report unexplained(const std::string& failure) {
  return concluded(
      {.failure = failure, .has_unexplained_failure = true, .has_enough_evidence = true});
}

Report merged(const std::vector<Report>& parts) {
  Report all = report_on_no_parts();
  for (const Report& part : parts)
    merge(all, part);
  return all;
}

Report in_folder(Report report, const std::string& name) {
  report.models = {{name, report.verdict, "", report.healed}};
  return report;
}

Verdict with_baseline(const Report& baseline, Report report) {
  Scratch scratch;
  const fs::path path = scratch.new_path(".json");
  write_file(path, to_json(baseline));
  KnownFindings(path).apply(report);
  return report.verdict;
}

TEST(VerdictRule, PassesOnlyOnEvidence) {
  EXPECT_EQ(passing().verdict, Pass);
  EXPECT_EQ(verdict_of({}), Inconclusive);
  EXPECT_EQ(verdict_of({.stopped = "it was interrupted", .has_enough_evidence = true}),
            Inconclusive);
  EXPECT_EQ(verdict_of({.culprits = {{}}, .stopped = "it was interrupted"}), Fail);
  EXPECT_EQ(unexplained("it crashed").verdict, Fail);
}

TEST(Merge, GivesTheWorstVerdictInAnyOrder) {
  const std::vector<Report> best_first = {passing(), too_slow(), healed_without("a"),
                                          unexplained("x")};
  for (size_t a = 0; a < best_first.size(); ++a)
    for (size_t b = 0; b < best_first.size(); ++b)
      EXPECT_EQ(merged({best_first[a], best_first[b]}).verdict, best_first[std::max(a, b)].verdict);
}

TEST(Merge, KeepsGroupsApartAndAWorkaroundOnlyIfItServesAll) {
  Report first = healed_without("a"), second = healed_without("b");
  first.workaround = second.workaround = {.spec = "opt=none"};
  const Report all = merged({first, passing(), second});
  EXPECT_EQ(all.culprits[1].group, 2);
  EXPECT_TRUE(all.healed && all.workaround);

  const Report worse = merged({first, unexplained("it crashed"), second});
  EXPECT_FALSE(worse.healed || worse.workaround);
  EXPECT_EQ(worse.failure, "it crashed");
}

TEST(Baseline, ClearsOnlyWhatItKnows) {
  const Report old = healed_without("a");
  EXPECT_EQ(with_baseline(old, old), Pass);
  EXPECT_EQ(with_baseline(old, healed_without("b")), Fail);
  EXPECT_EQ(with_baseline(old, unexplained("it crashed")), Fail);
  EXPECT_EQ(with_baseline(unexplained("it crashed"), unexplained("it crashed")), Pass);
  EXPECT_EQ(with_baseline(unexplained("it crashed"), unexplained("it hung")), Fail);
}

TEST(Baseline, DoesNotPassAnInconclusiveGraph) {
  const Report known = healed_without("a");
  EXPECT_EQ(with_baseline(known, merged({known, passing()})), Pass);
  EXPECT_EQ(with_baseline(known, merged({known, too_slow()})), Inconclusive);
  EXPECT_EQ(with_baseline(known, merged({too_slow(), known})), Inconclusive);
  const Report both = merged({unexplained("it crashed"), too_slow()});
  EXPECT_EQ(with_baseline(both, both), Inconclusive);
}

TEST(Baseline, DoesNotLetAKnownCulpritHideAnotherFailure) {
  const Report known = healed_without("a");
  EXPECT_EQ(with_baseline(merged({known, unexplained("it crashed")}),
                          merged({known, unexplained("it hung")})),
            Fail);

  Report on_a_later_sample = known;
  on_a_later_sample.mismatch.reset();
  on_a_later_sample.healed = false;
  on_a_later_sample.has_unexplained_failure = true;
  EXPECT_EQ(with_baseline(known, on_a_later_sample), Fail);
}

TEST(Baseline, KnowsAFoldersFailuresByModel) {
  const Report a = in_folder(unexplained("x"), "a"), b = in_folder(unexplained("x"), "b");
  EXPECT_EQ(with_baseline(a, merged({a, in_folder(passing(), "b")})), Pass);
  EXPECT_EQ(with_baseline(a, merged({a, in_folder(too_slow(), "b")})), Inconclusive);
  EXPECT_EQ(with_baseline(a, merged({a, b})), Fail);
}

} // namespace
} // namespace culpa
