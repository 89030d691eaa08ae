#pragma once

#include <unordered_map>

#include "culpa/support/cancellation.h"
#include "culpa/watch/dump.h"
#include "culpa/watch/op_stats.h"

namespace culpa {

struct RecorderOptions {
  Tolerances tolerances;
  Filter::Rules filter;
  /// For all dumps together.
  size_t max_dump_bytes = size_t{256} << 20;
};

/// Judges the calls that a hook hands over, each alone, and builds the report. Its size grows with
/// the number of names and lines, not of calls. Thread-safe: no `Call` callback runs under its
/// lock.
class CallRecorder {
public:
  struct Complaint {
    /// What is wrong with the call. Empty unless it fails.
    std::string text;
    /// Whether it is the first call of its name to fail at its line.
    bool is_new = false;
  };

  /// With no `store`, nothing is dumped.
  explicit CallRecorder(RecorderOptions options, DumpStore store = {});

  void describe(RunInfo run);
  /// Whether `begin_call` uses its signature, which can be costly to make.
  bool needs_signatures() const { return filter_.needs_signatures(); }

  /// Counts a call. Gives its number, or 0 if a filter leaves it unchecked. A call that has a
  /// number then goes to one of the next four methods.
  size_t begin_call(const std::string& name, std::string_view signature = {},
                    std::string_view op = {});
  Complaint judge(const Call& call);
  /// As `judge`, for a caller that has made the check itself, and may have a fuller `finding`.
  Complaint record(CallCheck& check, std::optional<Finding> finding = {});
  void mark_unchecked(const std::string& name, std::string_view reason);
  /// This one also looks for the run's first NaN or infinity in the expected results.
  void mark_unchecked(const Call& call, std::string_view reason);

  /// Judges a whole graph. That can fail the report, but names no culprit; `advice` says what to do
  /// if there is none.
  Complaint judge_whole(const Call& call, const std::string& advice);
  /// Dumps a call whether it fails or not.
  void dump(const Call& call);

  /// Adds a note to the report, once.
  void note(const std::string& text);
  /// Lists something other than a call as unchecked, once.
  void leave_unchecked(const std::string& name, const std::string& reason);
  /// The same for a whole graph. Its kernels may all be right and its result wrong, so the run is
  /// then no pass.
  void leave_whole_unchecked(const std::string& name, const std::string& reason);
  /// Has `change` set fields of the report that no call decides, such as `stopped` or `compiles`.
  void amend(const std::function<void(Report&)>& change);

  /// Forgets every call, note and amendment. Dumps stay.
  void reset();
  Report report() const;
  /// Changes whenever the report may have.
  size_t revision() const;

private:
  /// The failures of one name at one line.
  struct Site {
    Finding finding;
    size_t failures = 0;
    /// Its dump passes, and the graph that it is in has not been judged yet.
    bool awaits_graph = false;
  };
  using Sites = std::map<std::pair<std::string, std::string>, Site>;

  /// All that `reset` forgets.
  struct State {
    /// In the order of their first calls.
    std::vector<OpStats> stats;
    std::unordered_map<std::string, size_t> positions;
    Sites culprits, suspects;
    /// The report, less what is computed from the other members.
    Report draft{.watch = WatchRecord(), .isolated = false};
    /// Set once a whole graph has failed.
    std::optional<std::string> whole_advice;
    Clock::time_point start = Clock::now();
  };

  /// Takes the lock, for a change.
  std::unique_lock<std::mutex> edit();
  OpStats& stats_for(const std::string& name, std::string_view op = {});
  void trace_non_finite(const Call& call, std::span<const Tensor> results, std::string_view side);
  void trace_drift(const Call& call);
  /// Offers the graph in place of each of its kernels whose own dump did not fail.
  void replace_passing_dumps(CallCheck& whole);

  const Tolerances tolerances_;
  const Filter filter_;
  Dumper dumper_;
  mutable std::mutex mutex_;
  RunInfo run_;
  State state_;
  size_t revision_ = 0;
};

} // namespace culpa
