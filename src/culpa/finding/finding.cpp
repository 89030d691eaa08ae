#include "culpa/finding/finding.h"

#include <algorithm>
#include <array>

#include "culpa/finding/verdict.h"
#include "culpa/support/append.h"

namespace culpa {
namespace {

/// A report describes one failure of a whole graph. It is the first that is not healed, if there is
/// one, since that is what a baseline must know for the report to pass.
void merge_failure(Report& all, const Report& part) {
  const bool is_first = verdict_of(all) != Verdict::Fail;
  if (is_first || (all.healed && !part.healed)) {
    all.failure = part.failure;
    all.mismatch = part.mismatch;
  }
  all.healed = part.healed && (is_first || all.healed);
  if (is_first)
    all.workaround = part.workaround;
  else if (!part.workaround || (all.workaround && all.workaround->spec != part.workaround->spec))
    all.workaround.reset();
}

} // namespace

std::string_view name_of(Verdict verdict) {
  return std::array{"pass", "fail", "inconclusive"}.at(static_cast<size_t>(verdict));
}

std::string_view name_of(Kind kind) {
  return std::array{"wrong-value", "nan",     "wrong-shape", "precision",
                    "crash",       "timeout", "memory",      "compile-error",
                    "unsupported", "overrun", "unwritten",   "aliasing"}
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
  if (verdict_of(part) == Verdict::Fail)
    merge_failure(all, part);
  if (all.target.version.empty() && !part.target.name.empty()) {
    all.target = part.target;
    all.reference = part.reference;
  }
  if (!part.stopped.empty())
    all.stopped = part.stopped;
  append(all.culprits, part.culprits);
  append(all.suspects, part.suspects);
  append(all.unchecked, part.unchecked);
  append(all.rows, part.rows);
  append(all.models, part.models);
  append(all.notes, part.notes);
  all.sensitivity = std::max(all.sensitivity, part.sensitivity);
  all.searched |= part.searched;
  all.node_count += part.node_count;
  all.compiles += part.compiles;
  all.total_compiles += part.total_compiles;
  all.cached_compiles += part.cached_compiles;
  all.has_unexplained_failure |= part.has_unexplained_failure;
  all.has_enough_evidence &= part.has_enough_evidence;
  all.verdict = verdict_of(all);
}

} // namespace culpa
