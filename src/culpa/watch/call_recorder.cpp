#include "culpa/watch/call_recorder.h"

#include <algorithm>

#include <fmt/core.h>

#include "culpa/finding/verdict.h"
#include "culpa/finding/wording.h"
#include "culpa/reproducer/scripts.h"

namespace culpa {
namespace {

bool any_has(std::span<const Tensor> tensors, NonFinite sought) {
  return std::ranges::any_of(tensors, [&](const Tensor& each) { return has(each, sought); });
}

/// In the order in which they first failed.
template <typename Sites>
std::vector<Finding> findings_of(const Sites& sites) {
  std::vector<Finding> findings;
  for (const auto& [key, site] : sites) {
    Finding& finding = findings.emplace_back(site.finding);
    if (site.failures > 1)
      finding.notes.push_back(fmt::format("It is the first of {} such calls.", site.failures));
  }
  std::ranges::sort(findings, {}, [](const Finding& each) { return each.nodes.front().position; });
  std::map<std::pair<std::string, Kind>, size_t> groups;
  for (Finding& finding : findings)
    finding.group =
        groups.try_emplace({finding.nodes.front().name, finding.kind}, groups.size() + 1)
            .first->second;
  return findings;
}

} // namespace

CallRecorder::CallRecorder(RecorderOptions options, DumpStore store)
    : tolerances_(std::move(options.tolerances)), filter_(std::move(options.filter)),
      dumper_(std::move(store), options.max_dump_bytes) {}

std::unique_lock<std::mutex> CallRecorder::edit() {
  std::unique_lock lock(mutex_);
  ++revision_;
  return lock;
}

void CallRecorder::describe(RunInfo run) {
  const auto lock = edit();
  run_ = std::move(run);
}

OpStats& CallRecorder::stats_for(const std::string& name, std::string_view op) {
  const auto [entry, is_new] = state_.positions.try_emplace(name, state_.stats.size());
  if (is_new)
    state_.stats.emplace_back(name, std::string(op));
  return state_.stats[entry->second];
}

size_t CallRecorder::begin_call(const std::string& name, std::string_view signature,
                                std::string_view op) {
  const auto lock = edit();
  OpStats& stats = stats_for(name, op);
  stats.count_call();
  const size_t number = ++state_.draft.watch->calls;
  const std::string_view reason = filter_.reason_to_skip(number, name, signature, stats.history());
  if (reason.empty())
    return number;
  stats.mark_unchecked(reason);
  return 0;
}

void CallRecorder::mark_unchecked(const std::string& name, std::string_view reason) {
  const auto lock = edit();
  stats_for(name).mark_unchecked(reason);
}

void CallRecorder::mark_unchecked(const Call& call, std::string_view reason) {
  mark_unchecked(call.name, reason);
  trace_non_finite(call, call.expected, "reference");
}

CallRecorder::Complaint CallRecorder::judge(const Call& call) {
  CallCheck check(call, tolerances_);
  return record(check);
}

CallRecorder::Complaint CallRecorder::record(CallCheck& check, std::optional<Finding> finding) {
  const Call& call = check.call();
  if (std::ranges::any_of(check.results(), &CallCheck::Result::has_non_finite)) {
    trace_non_finite(call, call.expected, "reference");
    trace_non_finite(call, call.actual, "target");
  }
  trace_drift(call);
  const Grade grade = check.grade();
  if (grade >= Grade::Suspect && !finding)
    finding = check.finding();

  auto lock = edit();
  stats_for(call.name, call.op).add(check);
  for (const CallCheck::Result& result : check.results())
    state_.draft.sensitivity = std::max(state_.draft.sensitivity, result.judgement.sensitivity);
  if (grade < Grade::Suspect || !finding)
    return {};
  const RunInfo run = run_;
  finding->unit = run.unit;
  if (!run.backend.exporter.empty()) {
    finding->blame = Blame::Unclear;
    finding->notes.push_back(fmt::format("The fault may be in {}.", run.backend.exporter));
  }
  const std::pair key(call.name, call.source);
  Site& site = (grade == Grade::Fail ? state_.culprits : state_.suspects)[key];
  const bool is_new = site.failures++ == 0;
  if (is_new)
    site.finding = *finding;
  if (grade != Grade::Fail)
    return {};
  if (!is_new) {
    finding->command = site.finding.command;
    finding->reproduces = site.finding.reproduces;
    return {complaint(*finding, run.target)};
  }

  lock.unlock();
  if (const auto problem = dumper_.dump(check, *finding, "culprit", run))
    finding->notes.push_back(*problem);
  lock = edit();
  // Another thread may have reset the recorder meanwhile.
  if (const auto kept = state_.culprits.find(key); kept != state_.culprits.end()) {
    kept->second.finding = *finding;
    kept->second.awaits_graph = finding->reproduces == false;
  }
  return {complaint(*finding, run.target), true};
}

void CallRecorder::trace_non_finite(const Call& call, std::span<const Tensor> results,
                                    std::string_view side) {
  for (const auto& [sought, first] : {std::pair(NonFinite::Nan, &WatchRecord::first_nan),
                                      {NonFinite::Infinity, &WatchRecord::first_infinity}}) {
    // Calls can arrive out of order, as when compiles are batched.
    const auto is_earliest = [&, first = first] {
      const std::optional<CallRecord>& known = (*state_.draft.watch).*first;
      return !known || call.number < known->number;
    };
    if (const std::scoped_lock lock(mutex_); !is_earliest())
      continue;
    if (!any_has(results, sought) || any_has(call.inputs, sought))
      continue;
    if (const auto lock = edit(); is_earliest())
      (*state_.draft.watch).*first = {call.number, call.name, call.source, std::string(side)};
  }
}

void CallRecorder::trace_drift(const Call& call) {
  for (size_t k = 0; k < std::min(call.eager_values.size(), call.actual.size()); ++k) {
    const Tensor& eager_values = call.eager_values[k];
    if (!same_type(call.actual[k], eager_values))
      continue;
    const Judgement drift = culpa::judge(call.actual[k], eager_values,
                                         ErrorBound::for_rounding(eager_values, call.precision));
    const auto lock = edit();
    stats_for(call.name, call.op).add_drift(drift);
    // Keeping only doublings bounds the list by the range of a double.
    std::vector<WatchRecord::Step>& growth = state_.draft.watch->growth;
    if (drift.relative_error > (growth.empty() ? 0 : 2 * growth.back().relative_rms_error))
      growth.push_back({{call.number, call.name, call.source, "target"}, drift.relative_error});
  }
}

CallRecorder::Complaint CallRecorder::judge_whole(const Call& call, const std::string& advice) {
  CallCheck check(call, tolerances_);
  replace_passing_dumps(check);
  if (check.grade() == Grade::Unchecked)
    leave_unchecked(call.name, check.reason());
  if (check.grade() != Grade::Fail)
    return {};
  Finding finding = check.finding();
  finding.unit = "graph";
  finding.notes.push_back(advice);

  const auto lock = edit();
  const bool is_new = !state_.whole_advice;
  if (is_new) {
    state_.whole_advice = advice;
    state_.draft.failure = finding.message;
    state_.draft.mismatch = finding.mismatch;
  }
  return state_.culprits.empty() ? Complaint{complaint(finding, run_.target), is_new} : Complaint{};
}

void CallRecorder::replace_passing_dumps(CallCheck& whole) {
  std::unique_lock lock(mutex_);
  std::vector<Sites::key_type> waiting;
  for (auto& [key, site] : state_.culprits)
    if (std::exchange(site.awaits_graph, false))
      waiting.push_back(key);
  const RunInfo run = run_;
  lock.unlock();
  if (waiting.empty() || whole.grade() != Grade::Fail)
    return;
  Finding graph = whole.finding();
  graph.unit = "graph";
  if (!graph.mismatch || dumper_.dump(whole, graph, graph.unit, run) || graph.reproduces != true)
    return;
  lock = edit();
  for (auto& [key, site] : state_.culprits)
    if (Finding& finding = site.finding; std::ranges::count(waiting, key) > 0) {
      std::erase(finding.notes, kDidNotReproduce);
      finding.notes.push_back(
          fmt::format("The {} did not fail by itself, in {}, so the reproducer is its whole graph.",
                      run.unit, finding.reproducer));
      finding.reproducer = graph.reproducer;
      finding.command = graph.command;
      finding.reproduces = true;
    }
}

void CallRecorder::dump(const Call& call) {
  CallCheck check(call, tolerances_);
  Finding finding = check.finding();
  std::unique_lock lock(mutex_);
  const RunInfo run = run_;
  lock.unlock();
  finding.unit = run.unit;
  if (const auto problem = dumper_.dump(check, finding, run.unit, run))
    note(fmt::format("'{}': {}", call.name, *problem));
}

void CallRecorder::note(const std::string& text) {
  const auto lock = edit();
  if (std::ranges::count(state_.draft.notes, text) == 0)
    state_.draft.notes.push_back(text);
}

void CallRecorder::leave_unchecked(const std::string& name, const std::string& reason) {
  const auto lock = edit();
  if (std::ranges::count(state_.draft.unchecked, Unchecked{name, reason}) == 0)
    state_.draft.unchecked.push_back({name, reason});
}

void CallRecorder::leave_whole_unchecked(const std::string& name, const std::string& reason) {
  leave_unchecked(name, reason);
  const auto lock = edit();
  if (std::string& first = state_.draft.watch->unseen; first.empty())
    first = fmt::format("'{}' could not be compared with eager as a whole, since {}", name, reason);
}

void CallRecorder::amend(const std::function<void(Report&)>& change) {
  const auto lock = edit();
  change(state_.draft);
}

void CallRecorder::reset() {
  const auto lock = edit();
  state_ = {};
}

size_t CallRecorder::revision() const {
  const std::scoped_lock lock(mutex_);
  return revision_;
}

Report CallRecorder::report() const {
  const std::scoped_lock lock(mutex_);
  Report report = state_.draft;
  WatchRecord& watch = *report.watch;
  report.model = run_.program;
  report.target = run_.target;
  report.reference = run_.reference;
  watch.unit = run_.unit;
  watch.shows_times = run_.shows_times;
  report.culprits = findings_of(state_.culprits);
  report.suspects = findings_of(state_.suspects);
  report.node_count = state_.stats.size();
  report.seconds = seconds_since(state_.start);
  for (const OpStats& each : state_.stats) {
    const Row& row = report.rows.emplace_back(each.row());
    watch.checked += row.tally->checked;
    watch.failed += row.tally->failed;
    for (const auto& [reason, count] : row.tally->reasons)
      report.unchecked.push_back({row.name, reason});
  }

  if (state_.whole_advice && report.culprits.empty()) {
    report.notes.push_back(*state_.whole_advice);
    report.has_unexplained_failure = true;
  }
  report.has_enough_evidence = (watch.checked > 0 && watch.unseen.empty()) || watch.only_compiled;
  report.verdict = verdict_of(report);
  return report;
}

} // namespace culpa
