#include "culpa/report/html.h"

#include <map>
#include <span>

#include "culpa/finding/wording.h"
#include "culpa/report/advice.h"
#include "culpa/report/figures.h"
#include "culpa/report/html_parts.h"
#include "culpa/report/phrases.h"
#include "culpa/report/table.h"

namespace culpa {
namespace {

const std::map<std::string_view, std::string_view> kAssets = {
#include "page_assets.inc"
};

/// Past this, a list of names is cut short. The JSON report has all of it.
constexpr size_t kMostNames = 100;
/// Past this many in a list, findings get a line and no figures, which bounds the page's size.
constexpr size_t kMostDrawn = 50;

Markup asset(std::string_view name) { return {std::string(kAssets.at(name))}; }

Markup section(std::string_view id, std::string_view title, const Markup& content) {
  if (content.empty())
    return {};
  return markup("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", id, title, content);
}

Markup key_facts(const Report& report) {
  Markup facts;
  const auto add = [&](std::string_view term, const std::string& value) {
    if (!value.empty())
      facts += markup("<div><dt>{}<dd>{}</div>", term, value);
  };
  if (report.model != label(report.target)) // A diff with no model goes by its file.
    add("Model", report.model);
  if (report.conversion)
    add("Converted from", report.conversion->source);
  add(report.diff ? "Actual" : "Target", label(report.target));
  add(report.diff ? "Expected" : "Reference", label(report.reference));
  if (const std::optional<WatchRecord>& watch = report.watch)
    add("Coverage", fmt::format("{}: {} checked, {} failed, {} unchecked",
                                counted(watch->calls, watch->unit + " call"), watch->checked,
                                watch->failed, watch->calls - watch->checked));
  return markup("<dl>{}</dl>", facts);
}

Markup advice(const Report& report) {
  Markup steps;
  for (const auto& [text, code] : next_steps(report))
    steps += markup("<li><p>{}</p>{}", text, copyable(code));
  return markup("<ol>{}</ol>", steps);
}

/// Findings that open on a click, each under its line of `titles`.
Markup folded(const std::vector<Finding>& findings, const Strings& titles) {
  Markup list;
  for (size_t k = 0; k < std::min(findings.size(), kMostDrawn); ++k)
    list +=
        markup("<details><summary>{}</summary>{}</details>\n", titles[k], account_of(findings[k]));
  if (titles.size() > kMostDrawn)
    list += bullets({titles.begin() + kMostDrawn, titles.end()});
  return list;
}

Markup repeats(const Report& report, std::span<const size_t> positions) {
  if (positions.empty())
    return {};
  std::vector<Finding> findings;
  Strings titles;
  for (const size_t index : positions) {
    findings.push_back(report.culprits[index]);
    titles.push_back(
        fmt::format("Culprit {}: {}", index + 1, list_in_words(names_of(findings.back()))));
  }
  return markup("<h4>The same bug is in {}</h4>{}", counted(positions.size(), "more place"),
                folded(findings, titles));
}

Markup culprits(const Report& report) {
  Markup cards;
  size_t drawn = 0;
  std::vector<Finding> rest;
  for (const auto& [group, members] : groups_of(report.culprits)) {
    if (++drawn > kMostDrawn) {
      for (const size_t index : members)
        rest.push_back(report.culprits[index]);
      continue;
    }
    const Finding& first = report.culprits[members.front()];
    cards += markup("<section class=\"culprit\" id=\"culprit-{0}\"><h2>Culprit {0}: {1}</h2>\n"
                    "<p class=\"charge\"><span class=\"badge fail\">{2}</span> <span>{3}</span></p>"
                    "\n{4}{5}</section>\n",
                    members.front() + 1, subject(first), name_of(first.kind),
                    has_blame(report) ? blame_of(first) : "", account_of(first),
                    repeats(report, std::span(members).subspan(1)));
  }
  cards += section("more", "More culprits", bullets(in_brief(rest)));
  return cards;
}

Markup rows(const Report& report) {
  if (report.rows.empty())
    return {};
  return section("each",
                 report.conversion ? "Each node, by the relative error that it adds"
                                   : "Each " + row_unit(report),
                 markup("{}{}", draw_trends(report), browsable_rows(report)));
}

Markup body(const Report& report) {
  Markup all = section("advice", "What to do next", advice(report));
  if (report.culprits.empty())
    all += section("whole", whole_title(report), evidence_of(report.failure, report.mismatch));
  all += culprits(report);
  if (report.conversion)
    all += section("conversion", "The conversion",
                   bullets(conversion_lines(*report.conversion, kMostNames)));
  if (report.diff)
    all += section("unmatched", "Not compared", bullets(unmatched_lines(*report.diff, kMostNames)));
  all += rows(report);
  if (report.watch) {
    all += section("non-finite", "NaN and infinity", bullets(non_finite_lines(*report.watch)));
    all +=
        section("growth", "How the relative error builds up", bullets(growth_lines(*report.watch)));
  }
  all += section("known", "Known from the baseline", folded(report.known, in_brief(report.known)));
  all += section("suspects", "Suspects", folded(report.suspects, in_brief(report.suspects)));
  all += section("unchecked", "Unchecked", bullets(unchecked_lines(report, kMostNames)));
  all += section("notes", "Notes", bullets(report.notes));
  return all;
}

} // namespace

std::string render_html(const Report& report) {
  return markup(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>culpa: {0}: {1}</title>
<style>
{2}</style>
</head>
<body>
<header class="{0}">
<p class="masthead"><span class="badge {0}">{0}</span> culpa</p>
<h1>{1}</h1>
{3}
</header>
<main>
{4}</main>
<footer>{5} {6}</footer>
<script type="module">
{7}</script>
<script type="module">
{8}</script>
</body>
</html>
)",
                name_of(report.verdict), headline(report), asset("style.css"), key_facts(report),
                body(report), report.healed && !report.conversion ? kHealed : "", effort(report),
                asset("copy.js"), asset("table.js"))
      .source;
}

} // namespace culpa
