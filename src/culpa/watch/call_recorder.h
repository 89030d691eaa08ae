#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "culpa/support/cancellation.h"
#include "culpa/support/file.h"
#include "culpa/watch/op_stats.h"

namespace culpa {

/// Has `write` fill a new folder of that name, and gives the path at which the user finds it.
using DumpStore = std::function<fs::path(const std::string& name,
                                         const std::function<void(const fs::path&)>& write)>;

struct RecorderOptions {
  Tolerances tolerances;
  Filter::Rules filter;
  /// If unset, nothing is dumped.
  DumpStore store;
  /// For all dumps together.
  size_t max_dump_bytes = size_t{256} << 20;
};

/// Judges the calls that a tap hands over, each alone, and keeps the score. Its size grows with the
/// number of names and sites, not of calls. Thread-safe: no callback runs under its lock.
class CallRecorder {
public:
  struct Ruling {
    /// What is wrong with the call. Empty unless it fails.
    std::string complaint;
    /// Whether it is the first of its name to fail at its line.
    bool is_new = false;
  };

  explicit CallRecorder(RecorderOptions options);

  /// `unit` is what a call is of, such as "op" or "kernel".
  void introduce(std::string program, std::string unit, BackendRecord target,
                 BackendRecord reference);
  /// Says that calls reach the target through an exporter, which may be to blame in its place.
  void set_exporter(std::string name);
  const Tolerances& tolerances() const { return options_.tolerances; }
  bool needs_signatures() const { return filter_.needs_signatures(); }

  /// Counts a call. Gives its number, or 0 if a filter leaves it unchecked. An admitted call is
  /// then either judged or excused.
  size_t admit(const std::string& name, std::string_view signature = {}, std::string_view op = {});
  Ruling judge(const Call& call);
  /// As `judge`, for a caller that has held the trial itself and has more to say in `finding`.
  Ruling enter(CallCheck& trial, std::optional<Finding> finding = {});
  void mark_unchecked(const std::string& name, std::string_view reason);
  /// Looks for the first NaN or infinity in the expected results of a call that is not judged.
  void observe(const Call& call);

  /// Judges a whole graph. That can fail the report, but names no culprit; `advice` says what to do
  /// if there is none.
  Ruling judge_whole(const Call& call, const std::string& advice);
  /// Dumps a call whether it fails or not. Gives the folder, or nothing if it was not written.
  fs::path dump(const Call& call);

  /// Each of these keeps a text once.
  void note(const std::string& text);
  void leave_unchecked(const std::string& name, const std::string& reason);
  /// Says why the program did not run to its end.
  void stop(std::string reason);
  void count_compiles(size_t count);
  void show_times();
  void set_isolated(bool is_isolated);
  /// Lets a run that only compiles pass without a checked call.
  void accept_unrun();

  void reset();
  Report report() const;
  /// Changes whenever the report may have.
  size_t revision() const;

private:
  struct Site {
    Finding finding;
    size_t failures = 0;
  };
  using Sites = std::map<std::pair<std::string, std::string>, Site>;

  /// All that `reset` forgets.
  struct Books {
    std::vector<OpStats> accounts;
    std::unordered_map<std::string, size_t> positions;
    Sites culprits, suspects;
    /// Holds whatever is written straight into the report.
    Report entries{.watch = WatchRecord(), .isolated = false};
    std::string whole_advice;
    Clock::time_point start = Clock::now();
  };

  /// Takes the lock, for a change.
  std::unique_lock<std::mutex> edit();
  OpStats& account(const std::string& name, std::string_view op = {});
  void trace_non_finite(const Call& call, std::span<const Tensor> results, std::string_view side);
  void trace_drift(const Call& call);
  /// Records in `finding` where the dump is, or why there is none.
  fs::path dump(CallCheck& trial, Finding& finding, const std::string& name);
  Report sides() const;

  const RecorderOptions options_;
  const Filter filter_;
  mutable std::mutex mutex_;
  Report sides_{.watch = WatchRecord()};
  std::string exporter_;
  Books books_;
  size_t revision_ = 0;
  // Dumps outlast a reset.
  size_t culprit_dumps_ = 0;
  size_t other_dumps_ = 0;
  size_t dumped_bytes_ = 0;
};

} // namespace culpa
