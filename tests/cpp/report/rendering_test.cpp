#include <gmock/gmock.h>

#include "culpa/report/html.h"
#include "culpa/report/junit.h"
#include "culpa/report/markup.h"
#include "culpa/report/screen.h"
#include "culpa/report/terminal.h"

namespace culpa {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Finding finding_in(const std::string& name) {
  return {.blame = Blame::Target,
          .nodes = {{name, "Sub"}},
          .reproducer = "culprit-1",
          .command = "python 'a folder with a long name/culprit-1/repro.py'"};
}

Report failure_in(const std::string& name) {
  return {.verdict = Verdict::Fail,
          .model = "m.onnx",
          .target = {"tvm", "1"},
          .culprits = {finding_in(name)},
          .rows = {{name, "Sub", {"fail", 7e5, 9e5, 0.25}, {"suspect", 20, 30, 0.5}}}};
}

/// A report with `text` wherever a user's words can go.
Report saturated_with(const std::string& text) {
  Finding finding{.nodes = {{text, text, text, text, 0, {text}, {text}}},
                  .within = {text},
                  .message = text,
                  .mismatch = Mismatch{.value = text, .worst = {{{0}, text, text}}},
                  .passes = {text},
                  .witness = text,
                  .reproducer = text,
                  .command = text,
                  .notes = {text},
                  .sketch = {{{text, text, true}}}};
  return {.verdict = Verdict::Fail,
          .model = text,
          .target = {text, text, text},
          .reference = {text, text, text},
          .culprits = {finding, finding},
          .suspects = {finding},
          .known = {finding},
          .unchecked = {{text, text}},
          .rows = {{text, text, {"fail", 1}, {"fail", 1}}},
          .workaround = Workaround{text, text, text, text},
          .notes = {text},
          .stopped = text};
}

TEST(Markup, EscapesStringsAndNotMarkup) {
  EXPECT_EQ(markup("<p>{}{}{:.1f}</p>", "<'&\">", markup("<br>"), 0.25).source,
            "<p>&lt;&#39;&amp;&quot;&gt;<br>0.2</p>");
  EXPECT_EQ(escape("\x01\n\xff\xed\xa0\x80\uFFFF漢").source, R"(\x01\n\xff\xed\xa0\x80\uffff漢)");
  EXPECT_EQ(escape_lines("<\n>").source, "&lt;\n&gt;");
}

TEST(Renderings, KeepAUsersTextAsText) {
  const Report report = saturated_with("<mine>\x1b\xff");
  for (const std::string& text : {render_html(report), render_junit(report)})
    EXPECT_THAT(text, Not(HasSubstr("<mine")));
  for (const std::string& text :
       {render_html(report), render_junit(report), render_for_terminal(report, {.width = 30})})
    EXPECT_EQ(text.find_first_of("\x1b\xff"), std::string::npos);
}

TEST(Renderings, TellOfKnownCulpritsAndUnmatchedTensors) {
  const Report report{.verdict = Verdict::Pass,
                      .known = {finding_in("old")},
                      .rows = {{.name = "logits", .accumulated = {"pass", 0, 0.5, 1e-7}}},
                      .diff = DiffRecord{1, {"lost"}, {"spare"}}};
  for (const std::string& text :
       {render_html(report), render_for_terminal(report, {.is_verbose = true})})
    for (const char* part :
         {"Known from the baseline.*old", "Missing[^\n]*lost", "Extra[^\n]*spare",
          "logits[^\n]*pass[^\n]*0.00001%", "1 tensor, 0.0 s"})
      EXPECT_THAT(text, ContainsRegex(part));
}

TEST(Renderings, RankAConversionsNodes) {
  Report report{.conversion = ConversionRecord{.first_overflow = "n7"}};
  for (size_t k = 0; k < 100; ++k) {
    report.rows.push_back({fmt::format("n{}", k),
                           "Mul",
                           {"measured", 0, 0, static_cast<double>(k)},
                           {"measured", 0, 0, 0.5}});
    report.conversion->ranking.push_back(99 - k);
  }
  const std::string text = render_for_terminal(report);
  EXPECT_THAT(text, ContainsRegex("so far\n  n99 +Mul +9900% +50%\n  n98"));
  EXPECT_THAT(text, HasSubstr("12 of the report's 100 rows"));
  EXPECT_THAT(text, HasSubstr("first overflow is in 'n7'"));
  EXPECT_THAT(render_html(report), HasSubstr(R"(>[[99,"measured",["n99")"));
}

TEST(Html, AdvisesTellingWhoeverIsToBlame) {
  Report report = failure_in("n");
  report.reference = {"onnx", "2"};
  EXPECT_THAT(render_html(report), HasSubstr("maintainers of tvm 1"));
  report.culprits.front().blame = Blame::Reference;
  EXPECT_THAT(render_html(report), HasSubstr("maintainers of onnx 2"));
}

TEST(Html, NamesEveryCulpritButDrawsOnlyTheFirst) {
  Report report{.verdict = Verdict::Fail};
  for (size_t k = 0; k < 1000; ++k) {
    report.culprits.push_back(finding_in(fmt::format("n{}", k)));
    report.culprits.back().group = k;
  }
  const std::string page = render_html(report);
  EXPECT_THAT(page, HasSubstr("n999"));
  EXPECT_THAT(page, HasSubstr("Culprit 50:"));
  EXPECT_THAT(page, Not(HasSubstr("Culprit 51:")));
}

TEST(Junit, IsGreenOnlyForAPass) {
  for (const auto& [verdict, counts] : {std::pair(Verdict::Pass, R"(failures="0" errors="0")"),
                                        {Verdict::Fail, R"(failures="1" errors="0")"},
                                        {Verdict::Inconclusive, R"(failures="0" errors="1")"}})
    EXPECT_THAT(render_junit({.verdict = verdict}), HasSubstr(counts));
}

TEST(Junit, FailsCulpritsAndSkipsTheRestUnderNamesOfTheirOwn) {
  Report report = failure_in("n");
  report.known = {finding_in("n")};
  report.unchecked = {{"dropout", "it draws random numbers"}};
  const std::string xml = render_junit(report);
  EXPECT_THAT(xml, HasSubstr(R"(tests="3" failures="1" errors="0" skipped="2")"));
  EXPECT_THAT(xml, ContainsRegex("name=\"n\">\n *<failure"));
  EXPECT_THAT(xml, ContainsRegex("name=\"n \\(2\\)\">\n *<skipped message=\"known"));
}

TEST(Terminal, FitsAllButWhatIsThereToCopy) {
  Report report = failure_in("漢字の名前");
  report.workaround = {.summary = "Switch it off.", .code = "session = open(path, passes = [])"};
  for (size_t width = 30; width < 120; ++width) {
    const std::string text = render_for_terminal(report, {.width = width});
    for (const std::string& whole : {report.culprits.front().command, report.workaround->code})
      ASSERT_THAT(text, HasSubstr(whole));
    ASSERT_THAT(text, ContainsRegex("fail .*suspect"));
    for (const std::string& line : split(text, '\n'))
      ASSERT_TRUE(display_width(line) <= width || contains(line, "python") ||
                  contains(line, "session"))
          << width << ": " << line;
  }
}

TEST(Screen, WrapsUnderItsIndentAndKeepsQuotedCommandsWhole) {
  Screen screen(false, 16);
  screen.prose("漢字 and then run `git lfs pull` now", 1);
  EXPECT_EQ(std::move(screen).take(), "  漢字 and then\n    run\n    `git lfs pull`\n    now\n");
}

TEST(Screen, GivesNamesTheirOwnLinesBeforeItDropsColumns) {
  const Table table{
      {{"node", Table::Content::Name}, {"kept"}, {"spare", Table::Content::Number, 1}},
      {{{"漢字漢字", "1", "2"}, "pass"}}};
  const auto at_width = [&](size_t width) {
    Screen screen(false, width);
    screen.table(table, 0);
    return std::move(screen).take();
  };
  EXPECT_EQ(at_width(21), "node      kept  spare\n漢字漢字     1      2\n");
  EXPECT_EQ(at_width(20), "node\n  kept  spare\n漢字漢字\n     1      2\n");
  EXPECT_EQ(at_width(12), "node\n  kept\n漢字漢字\n     1\n");
}

} // namespace
} // namespace culpa
