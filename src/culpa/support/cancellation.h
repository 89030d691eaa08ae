#pragma once

#include <atomic>
#include <chrono>
#include <exception>

namespace culpa {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Unwinds a job that was interrupted or ran out of time.
class Cancelled : public std::exception {
public:
  explicit Cancelled(const char* reason) : reason_(reason) {}
  const char* what() const noexcept override { return reason_; }

private:
  const char* reason_;
};

/// Lets a signal handler, another thread or a deadline stop a job.
class Cancellation {
public:
  /// Safe to call from a signal handler.
  void request() { requested_ = true; }
  /// Call before the job starts.
  void expire_after(double seconds) {
    start_ = Clock::now();
    seconds_ = seconds;
  }

  /// Throws `Cancelled` if the job should stop.
  void check() const {
    if (requested_)
      throw Cancelled("it was interrupted");
    if (seconds_ > 0 && seconds_since(start_) > seconds_)
      throw Cancelled("it ran out of time");
  }

private:
  std::atomic<bool> requested_ = false;
  Clock::time_point start_;
  double seconds_ = 0;
};

} // namespace culpa
