#include "culpa/finding/finding.h"

#include <algorithm>
#include <array>

#include "culpa/support/append.h"

namespace culpa {

std::string_view name_of(Verdict verdict) {
  return std::array{"pass", "fail", "inconclusive"}.at(static_cast<size_t>(verdict));
}

std::string_view name_of(Kind kind) {
  return std::array{"wrong-value", "nan",     "wrong-shape", "precision",
                    "crash",       "timeout", "memory",      "compile-error",
                    "unsupported", "overrun", "unwritten"}
      .at(static_cast<size_t>(kind));
}

std::string_view name_of(Blame blame) {
  return std::array{"target", "reference", "exporter", "unclear"}.at(static_cast<size_t>(blame));
}

double seconds_in_calls(const Report& report) {
  double seconds = 0;
  for (const Row& row : report.rows)
    seconds += row.tally ? row.tally->seconds : 0;
  return seconds;
}

void merge(Report& all, Report part) {
  const size_t groups =
      all.culprits.empty() ? 0 : std::ranges::max(all.culprits, {}, &Finding::group).group;
  for (Finding& culprit : part.culprits)
    culprit.group += groups;
  if (part.verdict == Verdict::Fail && all.verdict != Verdict::Fail) {
    all.failure = part.failure;
    all.mismatch = part.mismatch;
    all.healed = part.healed;
    all.workaround = part.workaround;
  } else if (part.verdict == Verdict::Fail) {
    all.healed &= part.healed;
    if (!part.workaround || (all.workaround && all.workaround->spec != part.workaround->spec))
      all.workaround.reset();
  }
  if (all.verdict != Verdict::Fail && part.verdict != Verdict::Pass)
    all.verdict = part.verdict;
  append(all.culprits, part.culprits);
  append(all.suspects, part.suspects);
  append(all.unchecked, part.unchecked);
  append(all.rows, part.rows);
  append(all.notes, part.notes);
  all.stopped = part.stopped;
  all.node_count += part.node_count;
  all.compiles += part.compiles;
  all.total_compiles += part.total_compiles;
  all.cached_compiles += part.cached_compiles;
}

} // namespace culpa
