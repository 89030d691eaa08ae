#include "culpa/watch/op_stats.h"

#include <algorithm>

namespace culpa {
namespace {

/// Reasons quote a back end's messages, so there could be any number of them.
constexpr size_t kMostReasons = 8;

void keep_worst(Row::Measure& kept, const Judgement& judgement) {
  kept.rms_score = std::max(kept.rms_score, judgement.score.rms);
  kept.worst_score = std::max(kept.worst_score, judgement.score.worst);
  kept.relative_rms_error = std::max(kept.relative_rms_error, judgement.relative_error);
}

} // namespace

OpStats::OpStats(std::string name, std::string op)
    : row_{.name = name,
           .op = op.empty() ? std::move(name) : std::move(op),
           .local = {"unchecked"},
           .accumulated = {"unchecked"},
           .tally = Row::Tally()} {}

void OpStats::mark_unchecked(std::string_view reason) {
  std::map<std::string, size_t, std::less<>>& reasons = row_.tally->reasons;
  if (const auto known = reasons.find(reason); known != reasons.end())
    ++known->second;
  else
    ++reasons[std::string(reasons.size() < kMostReasons ? reason : "other reasons")];
}

void OpStats::add(const CallCheck& check) {
  Row::Tally& tally = *row_.tally;
  tally.seconds += check.call().seconds;
  const Grade grade = check.grade();
  if (grade == Grade::Unchecked)
    return mark_unchecked(check.reason());
  ++tally.checked;
  tally.failed += grade == Grade::Fail;
  grade_ = std::max(grade_.value_or(grade), grade);
  row_.local.verdict = name_of(*grade_);
  for (const CallCheck::Result& result : check.results()) {
    keep_worst(row_.local, result.judgement);
    tally.max_absolute_error = std::max(tally.max_absolute_error, result.max_absolute_error);
  }
}

void OpStats::add_drift(const Judgement& drift) {
  // The noise of a whole program is not measured, so its error is shown but never failed.
  row_.accumulated.verdict = "measured";
  keep_worst(row_.accumulated, drift);
}

Row OpStats::row() const {
  Row row = row_;
  size_t finished = row.tally->checked;
  for (const auto& [reason, count] : row.tally->reasons)
    finished += count;
  if (row.tally->calls > finished)
    row.tally->reasons["it did not finish"] += row.tally->calls - finished;
  return row;
}

} // namespace culpa
