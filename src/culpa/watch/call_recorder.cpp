#include "culpa/watch/call_recorder.h"

#include <algorithm>
#include <cmath>

#include "culpa/finding/wording.h"
#include "culpa/support/error.h"
#include "culpa/watch/dump.h"

namespace culpa {
namespace {

bool holds(std::span<const Tensor> tensors, NonFinite sought) {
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

CallRecorder::CallRecorder(RecorderOptions options)
    : options_(std::move(options)), filter_(options_.filter) {}

std::unique_lock<std::mutex> CallRecorder::edit() {
  std::unique_lock lock(mutex_);
  ++revision_;
  return lock;
}

void CallRecorder::introduce(std::string program, std::string unit, BackendRecord target,
                             BackendRecord reference) {
  const auto lock = edit();
  sides_.model = std::move(program);
  sides_.watch->unit = std::move(unit);
  sides_.target = std::move(target);
  sides_.reference = std::move(reference);
}

void CallRecorder::set_exporter(std::string name) {
  const auto lock = edit();
  exporter_ = std::move(name);
}

Report CallRecorder::sides() const {
  const std::scoped_lock lock(mutex_);
  return sides_;
}

OpStats& CallRecorder::account(const std::string& name, std::string_view op) {
  const auto [entry, is_new] = books_.positions.try_emplace(name, books_.accounts.size());
  if (is_new)
    books_.accounts.emplace_back(name, std::string(op));
  return books_.accounts[entry->second];
}

size_t CallRecorder::admit(const std::string& name, std::string_view signature,
                           std::string_view op) {
  const auto lock = edit();
  OpStats& own = account(name, op);
  own.count_call();
  const size_t number = ++books_.entries.watch->calls;
  const std::string_view objection = filter_.objection(number, name, signature, own.memory());
  if (objection.empty())
    return number;
  own.mark_unchecked(objection);
  return 0;
}

void CallRecorder::mark_unchecked(const std::string& name, std::string_view reason) {
  const auto lock = edit();
  account(name).mark_unchecked(reason);
}

CallRecorder::Ruling CallRecorder::judge(const Call& call) {
  CallCheck trial(call, options_.tolerances);
  return enter(trial);
}

CallRecorder::Ruling CallRecorder::enter(CallCheck& trial, std::optional<Finding> given) {
  const Call& call = trial.call();
  if (std::ranges::any_of(trial.results(), &CallCheck::Result::has_non_finite)) {
    trace_non_finite(call, call.expected, "reference");
    trace_non_finite(call, call.actual, "target");
  }
  trace_drift(call);
  const Grade grade = trial.grade();
  if (grade < Grade::Suspect) {
    const auto lock = edit();
    account(call.name, call.op).enter(trial);
    return {};
  }

  const Report known = sides();
  Finding finding = given ? std::move(*given) : trial.finding();
  finding.unit = known.watch->unit;
  const std::pair key(call.name, call.source);
  auto lock = edit();
  if (!exporter_.empty()) {
    finding.blame = Blame::Unclear;
    finding.notes.push_back(fmt::format("The fault may be in {}.", exporter_));
  }
  account(call.name, call.op).enter(trial);
  Site& site = (grade == Grade::Fail ? books_.culprits : books_.suspects)[key];
  const bool is_new = site.failures++ == 0;
  if (is_new)
    site.finding = finding;
  if (grade != Grade::Fail)
    return {};
  if (!is_new) {
    finding.command = site.finding.command;
    return {complaint(finding, known.target)};
  }

  const std::string name = fmt::format("culprit-{}", ++culprit_dumps_);
  lock.unlock();
  dump(trial, finding, name);
  lock = edit();
  if (const auto kept = books_.culprits.find(key); kept != books_.culprits.end())
    kept->second.finding = finding;
  return {complaint(finding, known.target), true};
}

void CallRecorder::observe(const Call& call) { trace_non_finite(call, call.expected, "reference"); }

void CallRecorder::trace_non_finite(const Call& call, std::span<const Tensor> results,
                                    std::string_view side) {
  for (const auto& [sought, first] : {std::pair(NonFinite::Nan, &WatchRecord::first_nan),
                                      {NonFinite::Infinity, &WatchRecord::first_infinity}}) {
    // Calls can arrive out of order, as when compiles are batched.
    const auto is_earliest = [&, first = first] {
      const std::optional<CallRecord>& known = (*books_.entries.watch).*first;
      return !known || call.number < known->number;
    };
    if (const std::scoped_lock lock(mutex_); !is_earliest())
      continue;
    if (!holds(results, sought) || holds(call.inputs, sought))
      continue;
    if (const auto lock = edit(); is_earliest())
      (*books_.entries.watch).*first = {call.number, call.name, call.source, std::string(side)};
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
    account(call.name, call.op).enter_drift(drift);
    // Keeping only doublings bounds the list by the range of a double.
    std::vector<WatchRecord::Step>& growth = books_.entries.watch->growth;
    if (drift.relative_error > (growth.empty() ? 0 : 2 * growth.back().relative_rms_error))
      growth.push_back({{call.number, call.name, call.source, "target"}, drift.relative_error});
  }
}

CallRecorder::Ruling CallRecorder::judge_whole(const Call& call, const std::string& advice) {
  const CallCheck trial(call, options_.tolerances);
  if (trial.grade() == Grade::Unchecked)
    leave_unchecked(call.name, trial.reason());
  if (trial.grade() != Grade::Fail)
    return {};
  Finding finding = trial.finding();
  finding.unit = "graph";
  finding.notes.push_back(advice);

  const auto lock = edit();
  const bool is_new = books_.whole_advice.empty();
  if (is_new) {
    books_.whole_advice = advice;
    books_.entries.failure = finding.message;
    books_.entries.mismatch = finding.mismatch;
  }
  return books_.culprits.empty() ? Ruling{complaint(finding, sides_.target), is_new} : Ruling{};
}

fs::path CallRecorder::dump(const Call& call) {
  CallCheck trial(call, options_.tolerances);
  Finding finding = trial.finding();
  auto lock = edit();
  finding.unit = sides_.watch->unit;
  const std::string name = fmt::format("{}-{}", finding.unit, ++other_dumps_);
  lock.unlock();
  const size_t known_notes = finding.notes.size();
  const fs::path folder = dump(trial, finding, name);
  if (finding.notes.size() > known_notes)
    note(fmt::format("'{}': {}", call.name, finding.notes.back()));
  return folder;
}

fs::path CallRecorder::dump(CallCheck& trial, Finding& finding, const std::string& name) {
  if (!options_.store || !trial.call().save)
    return {};
  const size_t bytes = dump_size(trial.call());
  if (const auto lock = edit(); dumped_bytes_ + bytes <= options_.max_dump_bytes) {
    dumped_bytes_ += bytes;
  } else {
    finding.notes.push_back(
        fmt::format("It is not dumped: its {} bytes would take the dumps past their cap of {}.",
                    bytes, options_.max_dump_bytes));
    return {};
  }
  try {
    const Report known = sides();
    fs::path folder = options_.store(
        name, [&](const fs::path& into) { write_dump(trial, finding, known, into); });
    finding.reproducer = name;
    finding.command = "python " + shell_word((folder / "repro.py").string());
    return folder;
  } catch (const std::runtime_error& error) {
    // The program that is watched must not die of a full disk.
    finding.notes.push_back(fmt::format("It could not be dumped: {}", error.what()));
    return {};
  }
}

void CallRecorder::note(const std::string& text) {
  const auto lock = edit();
  if (std::ranges::count(books_.entries.notes, text) == 0)
    books_.entries.notes.push_back(text);
}

void CallRecorder::leave_unchecked(const std::string& name, const std::string& reason) {
  const auto lock = edit();
  if (std::ranges::count(books_.entries.unchecked, Unchecked{name, reason}) == 0)
    books_.entries.unchecked.push_back({name, reason});
}

void CallRecorder::stop(std::string reason) {
  const auto lock = edit();
  books_.entries.stopped = std::move(reason);
}

void CallRecorder::count_compiles(size_t count) {
  const auto lock = edit();
  books_.entries.total_compiles = books_.entries.compiles += count;
}

void CallRecorder::show_times() {
  const auto lock = edit();
  sides_.watch->shows_times = true;
}

void CallRecorder::set_isolated(bool is_isolated) {
  const auto lock = edit();
  books_.entries.isolated = is_isolated;
}

void CallRecorder::accept_unrun() {
  const auto lock = edit();
  books_.entries.watch->only_compiled = true;
}

void CallRecorder::reset() {
  const auto lock = edit();
  books_ = {};
}

size_t CallRecorder::revision() const {
  const std::scoped_lock lock(mutex_);
  return revision_;
}

Report CallRecorder::report() const {
  const std::scoped_lock lock(mutex_);
  Report report = books_.entries;
  WatchRecord& watch = *report.watch;
  report.model = sides_.model;
  report.target = sides_.target;
  report.reference = sides_.reference;
  watch.unit = sides_.watch->unit;
  watch.shows_times = sides_.watch->shows_times;
  report.culprits = findings_of(books_.culprits);
  report.suspects = findings_of(books_.suspects);
  report.node_count = books_.accounts.size();
  report.seconds = seconds_since(books_.start);
  for (const OpStats& each : books_.accounts) {
    const Row& row = report.rows.emplace_back(each.row());
    watch.checked += row.tally->checked;
    watch.failed += row.tally->failed;
    for (const auto& [reason, count] : row.tally->reasons)
      report.unchecked.push_back({row.name, reason});
  }

  const bool whole_fails = !books_.whole_advice.empty();
  if (whole_fails && report.culprits.empty())
    report.notes.push_back(books_.whole_advice);
  if (whole_fails || !report.culprits.empty())
    report.verdict = Verdict::Fail;
  else if ((watch.checked > 0 || watch.only_compiled) && report.stopped.empty())
    report.verdict = Verdict::Pass;
  return report;
}

} // namespace culpa
