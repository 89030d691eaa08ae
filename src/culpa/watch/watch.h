#pragma once

#include <set>

#include "culpa/report/report_writer.h"
#include "culpa/watch/call_recorder.h"

namespace culpa {

enum class OnMismatch : uint8_t { Warn, Raise, Fallback };

/// The defaults here are those of every hook, in Python and on the command line.
struct WatchOptions {
  RecorderOptions recorder;
  OnMismatch on_mismatch = OnMismatch::Warn;
  /// If empty, there is no report file, and dumps go into the cache.
  fs::path out;
  CiOptions ci;
};

/// A recorder, and the folder for its dumps and its report. Each dump is in place before its
/// warning is given, so it outlives a crash of the program. Thread-safe.
class Watch {
public:
  /// Throws `Error` if `options.out` cannot be used, or holds one of `in_use`.
  explicit Watch(WatchOptions options, const std::vector<fs::path>& in_use = {});

  CallRecorder& recorder() { return recorder_; }
  OnMismatch on_mismatch() const { return on_mismatch_; }
  /// Gives the report, and writes it if it has changed.
  Report publish();

private:
  fs::path store(const std::string& name, const std::function<void(const fs::path&)>& write);

  OnMismatch on_mismatch_;
  fs::path out_;
  ReportWriter writer_;
  /// Where dumps go if there is no `out_`. It is made at the first dump.
  fs::path cache_dumps_;
  std::mutex mutex_;
  std::set<fs::path> dumps_;
  std::optional<size_t> published_;
  CallRecorder recorder_;
};

} // namespace culpa
