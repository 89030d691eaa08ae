#include "culpa/report/html_parts.h"

#include <numeric>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "culpa/finding/json.h"
#include "culpa/finding/wording.h"
#include "culpa/report/figures.h"
#include "culpa/report/phrases.h"
#include "culpa/report/table.h"

namespace culpa {
namespace {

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

Markup node_list(const Finding& finding) {
  Markup rows;
  for (const NodeRecord& node : finding.nodes)
    rows += markup("<tr><th>{}<td>{}{}", node.name, signature_of(finding, node),
                   node.source.empty() ? Markup() : markup("<small>at {}</small>", node.source));
  return markup(R"({}<table class="nodes">{}</table>)",
                finding.within.empty() ? Markup() : markup("<p>{}</p>", whereabouts(finding)),
                rows);
}

Markup reproducer_of(const Finding& finding) {
  if (finding.command.empty())
    return {};
  Markup links;
  if (!finding.reproducer.empty())
    for (const char* file : {"repro.py", "issue.md", "culprit.json", ""})
      links += markup(R"(<a href="./{0}/{1}">{0}/{1}</a>)", finding.reproducer, file);
  return markup(R"(<h4>Reproduce</h4>{}<p class="files">{}</p>)", copyable(finding.command), links);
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

} // namespace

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

Markup evidence_of(const std::string& message, const std::optional<Mismatch>& mismatch) {
  Markup evidence;
  if (!message.empty())
    evidence += markup(R"(<pre class="message">{}</pre>)", escape_lines(message));
  if (mismatch)
    evidence += markup(R"(<p><code>{}</code>: {}</p><div class="figures">{}{}</div>{})",
                       mismatch->value, summary(*mismatch), draw_error_map(mismatch->picture),
                       draw_scatter(mismatch->picture), worst_elements(*mismatch));
  return evidence;
}

Markup account_of(const Finding& finding) {
  return markup(R"(<div class="account">{}<div class="facts">{}{}{}{}</div></div>)",
                draw_sketch(finding.sketch), node_list(finding),
                evidence_of(finding.message, finding.mismatch), bullets(remarks(finding)),
                reproducer_of(finding));
}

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

} // namespace culpa
