#include "culpa/report/html.h"

#include <numeric>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "culpa/finding/json.h"
#include "culpa/finding/wording.h"
#include "culpa/report/advice.h"
#include "culpa/report/figures.h"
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

/// A block of code with a button that copies it.
Markup copyable(std::string_view code) {
  if (code.empty())
    return {};
  return markup(R"(<div class="copyable"><pre>{}</pre><button hidden>Copy</button></div>)",
                escape_lines(code));
}

Markup bullets(const Strings& lines) {
  Markup items;
  for (const std::string& line : lines)
    items += markup("<li>{}", line);
  return items.empty() ? items : markup("<ul>{}</ul>", items);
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
  if (report.alignment) {
    add("Reference model", report.alignment->reference_model);
    add("Coverage", coverage_of(*report.alignment));
  }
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

Markup worst_elements(const Mismatch& mismatch) {
  if (mismatch.worst.empty())
    return {};
  Markup rows;
  for (const ElementRecord& element : mismatch.worst)
    rows += markup(R"(<tr><td>{}<td class="number">{}<td class="number fail">{})",
                   fmt::format("[{}]", fmt::join(element.index, ", ")), element.expected,
                   element.actual);
  return markup(R"(<table class="worst"><thead><tr><th>worst elements<th class="number">expected)"
                R"(<th class="number">actual<tbody>{}</table>)",
                rows);
}

Markup node_list(const Finding& finding, const std::vector<NodeRecord>& nodes) {
  Markup rows;
  for (const NodeRecord& node : nodes)
    rows += markup("<tr><th>{}<td>{}{}", node.name, signature_of(finding, node),
                   whereabouts(node).empty() ? Markup()
                                             : markup("<small>{}</small>", whereabouts(node)));
  return markup(R"({}<table class="nodes">{}</table>)",
                finding.within.empty() ? Markup() : markup("<p>{}</p>", whereabouts(finding)),
                rows);
}

Markup reproducer_of(const Finding& finding) {
  if (!finding.offers_command())
    return {};
  Markup links;
  if (!finding.reproducer.empty())
    for (const char* file : {"repro.py", "issue.md", "culprit.json", ""})
      links += markup(R"(<a href="./{0}/{1}">{0}/{1}</a>)", finding.reproducer, file);
  return markup(R"(<h4>Reproduce</h4>{}<p class="files">{}</p>)", copyable(finding.command), links);
}

/// The back end's words, or how the result differs, with its figures.
Markup evidence_of(const std::string& message, const std::optional<Mismatch>& mismatch) {
  Markup evidence;
  if (!message.empty())
    evidence += markup(R"(<pre class="message">{}</pre>)", escape_lines(message));
  if (mismatch)
    evidence += markup(R"(<p><code>{}</code>: {}</p><div class="figures">{}{}</div>{})",
                       mismatch->value, summary(*mismatch), draw_error_map(mismatch->picture),
                       draw_errors_by_value(mismatch->picture), worst_elements(*mismatch));
  return evidence;
}

Markup side_by_side(const Finding& finding) {
  return markup(R"(<div class="sides"><div><h4>This model</h4>{}{}</div>)"
                R"(<div><h4>The reference model</h4>{}{}</div></div>{}{})",
                node_list(finding, finding.nodes), draw_sketch(finding.sketch),
                node_list(finding, finding.counterpart), draw_sketch(finding.counterpart_sketch),
                bullets(remarks(finding)), evidence_of(finding.message, finding.mismatch));
}

Markup details_of(const Finding& finding) {
  if (!finding.counterpart.empty())
    return side_by_side(finding);
  return markup(R"(<div class="account">{}<div class="facts">{}{}{}{}</div></div>)",
                draw_sketch(finding.sketch), node_list(finding, finding.nodes),
                evidence_of(finding.message, finding.mismatch), bullets(remarks(finding)),
                reproducer_of(finding));
}

/// Findings that open on a click, each under its line of `titles`.
Markup folded(const std::vector<Finding>& findings, const Strings& titles) {
  Markup list;
  for (size_t k = 0; k < std::min(findings.size(), kMostDrawn); ++k)
    list +=
        markup("<details><summary>{}</summary>{}</details>\n", titles[k], details_of(findings[k]));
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
                    members.front() + 1, subject(first), problem_of(first),
                    has_blame(report) ? blame_of(first) : "", details_of(first),
                    repeats(report, std::span(members).subspan(1)));
  }
  cards += section("more", "More culprits", bullets(in_brief(rest)));
  return cards;
}

/// JSON that can neither end its script element nor open a comment there.
Markup embedded(const Json& json) { return {join(split(dump(json), '<'), "\\u003c")}; }

/// The rows' positions as they are first shown.
std::vector<size_t> opening_order(const Report& report) {
  std::vector<size_t> rank(report.rows.size(), report.rows.size());
  if (report.conversion)
    for (size_t k = 0; k < report.conversion->ranking.size(); ++k)
      rank.at(report.conversion->ranking[k]) = k;
  std::vector<size_t> order(report.rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t position) { return rank[position]; });
  return order;
}

/// The report's rows as data, with the controls and the empty table that the script fills.
Markup browsable_rows(const Report& report) {
  const Table table = table_of(report, report.rows);
  Markup titles = markup(R"(<th class="number position"><button>#</button>)");
  for (const Table::Column& column : table.columns)
    titles +=
        markup(R"(<th class="{}"><button>{}</button>)",
               std::array{"name", "verdict", "number"}.at(static_cast<size_t>(column.content)),
               column.title);
  Json rows = Json::array();
  for (const size_t position : opening_order(report))
    rows.push_back(
        Json::array({position, table.lines[position].verdict, table.lines[position].cells}));
  return markup(R"(
<noscript><p>The table needs JavaScript. Its rows are also in report.json.</p></noscript>
<div id="browser" hidden>
<div class="controls">
<input id="filter" type="search" placeholder="Filter by name or op" aria-label="Filter by name or op">
<select id="verdicts" aria-label="Filter by verdict"><option value="">any verdict</select>
<output id="range"></output>
<button id="previous">Previous</button><button id="next">Next</button>
</div>
<div class="scrolls"><table id="rows"><thead><tr>{}<tbody></table></div>
</div>
<script id="row-data" type="application/json">{}</script>)",
                titles, embedded(rows));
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
  Markup all = section("advice", kAdviceTitle, advice(report));
  if (report.culprits.empty())
    all += section("whole", whole_title(report), evidence_of(report.failure, report.mismatch));
  all += culprits(report);
  if (report.conversion)
    all += section("conversion", "The conversion",
                   bullets(conversion_lines(*report.conversion, kMostNames)));
  if (const std::optional<DiffRecord>& diff = report.diff) {
    all +=
        section("downstream", "Downstream", folded(diff->downstream, in_brief(diff->downstream)));
    all += section("renamed", "Matched by value", bullets(renamed_lines(*diff)));
    all += section("unmatched", "Not compared", bullets(unmatched_lines(*diff, kMostNames)));
  }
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
