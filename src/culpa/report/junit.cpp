#include "culpa/report/junit.h"

#include <algorithm>
#include <array>

#include "culpa/finding/wording.h"
#include "culpa/report/markup.h"
#include "culpa/report/phrases.h"
#include "culpa/report/terminal.h"
#include "culpa/support/append.h"

namespace culpa {
namespace {

enum class Status : uint8_t { Passed, Failure, Error, Skipped };

struct TestCase {
  std::string name;
  Status status = Status::Passed;
  std::string message;
  Strings details;
};

Strings evidence(const std::string& message, const std::optional<Mismatch>& mismatch) {
  Strings lines = message.empty() ? Strings() : split(message, '\n');
  if (mismatch) {
    lines.push_back(fmt::format("'{}': {}", mismatch->value, summary(*mismatch)));
    for (const ElementRecord& element : mismatch->worst)
      lines.push_back("  " + summary(element));
  }
  return lines;
}

TestCase case_of(const Finding& finding, Status status) {
  TestCase made{join(names_of(finding)), status,
                fmt::format("{}{} in {}", status == Status::Skipped ? "known: " : "",
                            name_of(finding.kind), subject(finding))};
  for (const NodeRecord& node : finding.nodes)
    made.details.push_back(fmt::format("{} = {}", node.name, signature_of(finding, node)));
  append(made.details, evidence(finding.message, finding.mismatch));
  append(made.details, remarks(finding));
  if (finding.offers_command())
    made.details.push_back("Reproduce: " + finding.command);
  return made;
}

std::vector<TestCase> cases_of(const Report& report) {
  std::vector<TestCase> cases;
  if (report.culprits.empty() || report.verdict != Verdict::Fail)
    cases.push_back({"verdict",
                     std::array{Status::Passed, Status::Failure, Status::Error}.at(
                         static_cast<size_t>(report.verdict)),
                     headline(report), evidence(report.failure, report.mismatch)});
  for (const Finding& culprit : report.culprits)
    cases.push_back(case_of(culprit, Status::Failure));
  for (const Finding& known : report.known)
    cases.push_back(case_of(known, Status::Skipped));
  for (const auto& [name, reason] : report.unchecked)
    cases.push_back({name.empty() ? "unchecked" : name, Status::Skipped, "unchecked: " + reason});

  // Servers keep only one case of each name, which could be a skip in place of a failure.
  std::map<std::string, size_t> seen;
  for (TestCase& each : cases)
    if (const size_t count = ++seen[each.name]; count > 1)
      each.name += fmt::format(" ({})", count);
  return cases;
}

Markup element_of(const TestCase& test, std::string_view suite) {
  const Markup start = markup(R"(    <testcase classname="{}" name="{}")", suite, test.name);
  if (test.status == Status::Passed)
    return markup("{}/>\n", start);
  Markup details;
  for (const std::string& line : test.details)
    details += markup("{}\n", line);
  return markup("{0}>\n      <{1} message=\"{2}\">{3}</{1}>\n    </testcase>\n", start,
                std::array{"", "failure", "error", "skipped"}.at(static_cast<size_t>(test.status)),
                test.message, details);
}

} // namespace

std::string render_junit(const Report& report) {
  const std::vector<TestCase> cases = cases_of(report);
  // No version is in the name, so that a server can follow a case across upgrades.
  std::string suite = report.model.empty() ? "culpa" : report.model;
  if (!report.target.name.empty())
    suite += " on " + report.target.name;
  const auto count = [&](Status status) {
    return std::ranges::count(cases, status, &TestCase::status);
  };
  const Markup totals =
      markup(R"(tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}")", cases.size(),
             count(Status::Failure), count(Status::Error), count(Status::Skipped), report.seconds);
  Markup elements;
  for (const TestCase& test : cases)
    elements += element_of(test, suite);
  return markup(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="culpa" {0}>
  <testsuite name="{1}" {0}>
{2}    <system-out>{3}</system-out>
  </testsuite>
</testsuites>
)",
                totals, suite, elements,
                escape_lines(render_for_terminal(report, {.is_verbose = true})))
      .source;
}

} // namespace culpa
