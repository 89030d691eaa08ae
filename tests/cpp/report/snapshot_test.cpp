// The terminal's text for each kind of report. CULPA_UPDATE_PINS=1 rewrites the snapshots.
#include <cstdlib>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "culpa/report/terminal.h"
#include "culpa/support/file.h"

namespace culpa {
namespace {

constexpr std::string_view kType = "float32[2, 8]";

Mismatch scaled_result() {
  return {.value = "y",
          .expected_type = std::string(kType),
          .actual_type = std::string(kType),
          .elements = 16,
          .mismatches = 16,
          .max_absolute_error = 0.05,
          .relative_rms_error = 0.01,
          .rms_score = 5080,
          .worst_score = 67800,
          .rms_limit = 68.9,
          .worst_limit = 512,
          .worst = {{{0, 4}, "5", "5.05"},
                    {{0, 3}, "4", "4.04"},
                    {{0, 2}, "3", "3.03"},
                    {{0, 1}, "2", "2.02"},
                    {{0, 0}, "1", "1.01"}}};
}

NodeRecord node_named(std::string name, std::string op) {
  return {.name = std::move(name),
          .op = std::move(op),
          .inputs = {std::string(kType)},
          .outputs = {std::string(kType)}};
}

/// A hundred nodes, of which the second spoils all that follow.
std::vector<Row> rows_of_a_chain() {
  const Row::Measure right{"pass", 0.8, 2, 1e-7}, wrong{"fail", 5080, 67800, 0.01};
  std::vector<Row> rows;
  rows.reserve(100);
  for (size_t k = 0; k < 100; ++k)
    rows.push_back({fmt::format("n{}", k), "Tanh", k == 1 ? wrong : right, k > 0 ? wrong : right});
  return rows;
}

Report passing_hunt() {
  return {.verdict = Verdict::Pass,
          .model = "model.onnx",
          .node_count = 100,
          .target = {"openvino", "2026.5"},
          .reference = {"onnxruntime", "1.32"},
          .total_compiles = 2,
          .seconds = 1.5,
          .sensitivity = 2e-5};
}

Report failing_check() {
  Report report = passing_hunt();
  report.verdict = Verdict::Fail;
  report.culprits = {
      {.blame = Blame::Target, .nodes = {node_named("n1", "Tanh")}, .mismatch = scaled_result()}};
  report.rows = rows_of_a_chain();
  return report;
}

Report failing_hunt() {
  Report report = failing_check();
  report.rows.clear();
  report.searched = report.healed = true;
  report.compiles = 5;
  report.total_compiles = 30;
  Finding& culprit = report.culprits.front();
  culprit.witness = "onnx 1.24";
  culprit.reproducer = "culprit-1";
  culprit.command = "python found/culprit-1/repro.py";
  return report;
}

/// About as long as one bug can be: many nodes, many repeats, and a workaround.
Report repeated_fusion() {
  Report report = failing_hunt();
  Finding culprit = report.culprits.front();
  for (size_t k = 2; k < 30; ++k)
    culprit.nodes.push_back(node_named(fmt::format("n{}", k), "Tanh"));
  culprit.passes = {"TanhFusion"};
  report.culprits.assign(12, culprit);
  report.workaround = {.summary = "Compile it without TanhFusion.",
                       .code = "options = Options()\nsession = open(path, options)"};
  return report;
}

Report compile_error() {
  Report report = failing_hunt();
  Finding& culprit = report.culprits.front();
  culprit.kind = Kind::CompileError;
  culprit.mismatch.reset();
  culprit.message = "CppCompileError\nCommand:\ng++ k.cpp\nOutput:\nk.cpp:3: error: no tanh\n  ^";
  return report;
}

Report inconclusive() {
  Report report = passing_hunt();
  report.verdict = Verdict::Inconclusive;
  report.unchecked = {{"y", "it depends on random numbers"}};
  return report;
}

Report script() {
  Report report = failing_hunt();
  report.model = "train.py";
  report.target = {"inductor", "2.16"};
  report.reference = {"eager", "2.16"};
  report.healed = false;
  report.script = ScriptRecord{.calls = 3, .runs = 9};
  Finding& culprit = report.culprits.front();
  culprit.nodes = {node_named("tanh", "aten.tanh.default")};
  culprit.nodes.front().module = "block";
  culprit.nodes.front().source = "train.py:23: return x.tanh()";
  culprit.witness.clear();
  culprit.event = {"call 1 of Net", "train.py:30", "forward"};
  culprit.stage = "inductor";
  return report;
}

Report passing_hook() {
  Report report = passing_hunt();
  report.model = "train.py";
  report.node_count = 2;
  report.target = {"tvm", "0.26"};
  report.reference = {"eager", "2.16"};
  report.watch = WatchRecord{.unit = "op", .calls = 8, .checked = 8};
  for (const char* name : {"aten.mm.default", "aten.tanh.default"})
    report.rows.push_back({.name = name, .local = {"pass"}, .tally = Row::Tally{4, 4}});
  return report;
}

Report failing_hook() {
  Report report = passing_hook();
  report.verdict = Verdict::Fail;
  report.culprits = failing_hunt().culprits;
  report.culprits.front().unit = "op";
  report.culprits.front().witness.clear();
  report.culprits.front().nodes = {node_named("aten.tanh.default", "aten.tanh.default")};
  report.rows.back().local = {"fail", 5080, 67800, 0.01};
  report.rows.back().tally = {.calls = 4, .checked = 4, .failed = 4, .max_absolute_error = 0.05};
  return report;
}

Report golden_test() {
  Report report = failing_hook();
  report.target = {"host"};
  report.reference = {"the golden"};
  report.watch->unit = "kernel";
  report.rows = {report.rows.back()};
  report.rows.front().name = "softmax";
  report.culprits = {
      {.blame = Blame::Target,
       .nodes = {node_named("softmax", "softmax")},
       .unit = "kernel",
       .mismatch = scaled_result(),
       .point = {{.id = "n=8/64", .seed = 1, .description = "n=8 in tiles of 64"}},
       .smallest = {{.inputs = {"float32[1, 3]"},
                     .failure = "y[0, 0]: expected 1, got 1.01",
                     .description = "n=3 in tiles of 64 and whole numbers as values"}}}};
  return report;
}

Report diff() {
  Report report = failing_check();
  report.target = {"actual.npz"};
  report.reference = {"expected.npz"};
  report.diff = DiffRecord{.compared = 100, .missing = {"logits"}};
  report.culprits.front().unit = "tensor";
  report.culprits.front().mismatch->rms_limit = HUGE_VAL;
  for (Row& row : report.rows)
    row = {.name = row.name, .accumulated = row.accumulated};
  return report;
}

Report conversion() {
  Report report = failing_check();
  report.culprits.clear();
  report.conversion =
      ConversionRecord{.source = "float.onnx", .ranking = {1, 0}, .keep_in_float32 = Strings{"n1"}};
  return report;
}

Report two_models() {
  Report report = failing_check();
  report.healed = true;
  report.alignment = AlignmentRecord{"old.onnx", {{{100, 98}, {120, 98}}}};
  report.culprits.front().counterpart = {node_named("gelu", "Gelu")};
  return report;
}

Report folder() {
  Report report = failing_hunt();
  report.model = "models";
  report.models = {{"a.onnx", Verdict::Pass}, {"b.onnx", Verdict::Fail}};
  report.culprits.front().model = "b.onnx";
  return report;
}

TEST(Snapshots, HoldTheTextOfEachKindOfReport) {
  const std::map<std::string, Report> reports = {{"passing_hunt", passing_hunt()},
                                                 {"failing_hunt", failing_hunt()},
                                                 {"failing_check", failing_check()},
                                                 {"repeated_fusion", repeated_fusion()},
                                                 {"compile_error", compile_error()},
                                                 {"inconclusive", inconclusive()},
                                                 {"script", script()},
                                                 {"passing_hook", passing_hook()},
                                                 {"failing_hook", failing_hook()},
                                                 {"golden_test", golden_test()},
                                                 {"diff", diff()},
                                                 {"conversion", conversion()},
                                                 {"two_models", two_models()},
                                                 {"folder", folder()}};
  for (const auto& [name, report] : reports) {
    const std::string text = render_for_terminal(report);
    const fs::path snapshot = fs::path(SNAPSHOTS) / (name + ".txt");
    if (std::getenv("CULPA_UPDATE_PINS"))
      write_file(snapshot, text);
    EXPECT_EQ(text, read_file(snapshot)) << name;
    EXPECT_LE(std::ranges::count(text, '\n'), 40) << name;
  }
}

TEST(Verbose, LeavesNothingOut) {
  for (const auto& [report, part] : {std::pair(failing_check(), "n99 "),
                                     {passing_hook(), "aten.mm.default"},
                                     {repeated_fusion(), "culprit 12"},
                                     {compile_error(), "g++ k.cpp"}}) {
    EXPECT_FALSE(contains(render_for_terminal(report), part)) << part;
    EXPECT_TRUE(contains(render_for_terminal(report, {.is_verbose = true}), part)) << part;
  }
}

} // namespace
} // namespace culpa
