#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "culpa/finding/wording.h"
#include "culpa/hunt/case.h"

namespace culpa {

/// Whether the descriptor is a terminal that understands escape sequences.
inline bool is_smart_terminal(int descriptor) {
  const char* term = std::getenv("TERM");
  return ::isatty(descriptor) && !(term && std::string_view(term) == "dumb");
}

/// Zero unless it is a terminal that knows its width.
inline size_t terminal_width(int descriptor) {
  winsize size{};
  return ::ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

/// Progress on standard error: a bar on a terminal, and plain lines in a log.
class ConsoleProgress final : public Progress {
public:
  ~ConsoleProgress() override { std::fputs(clear_line(), stderr); }

  void begin(std::string_view stage, size_t steps) override {
    const std::scoped_lock lock(mutex_);
    if (!is_terminal_ && stage != stage_)
      log(stage);
    stage_ = stage;
    steps_ = steps;
    done_ = 0;
    draw_bar();
  }

  void advance() override {
    const std::scoped_lock lock(mutex_);
    ++done_;
    ++compiles_;
    draw_bar();
  }

  void found(const Case& culprit) override { say("Found " + subject(culprit.finding)); }

  void say(std::string_view text) override {
    const std::scoped_lock lock(mutex_);
    log(printable(text));
    draw_bar();
  }

private:
  static constexpr size_t kBarWidth = 20;
  static constexpr size_t kUsualWidth = 80;

  const char* clear_line() const { return is_terminal_ ? "\r\x1b[K" : ""; }

  void log(std::string_view text) const {
    const std::string line = fmt::format("[{:6.1f} s] {}\n", seconds_since(start_), text);
    std::fputs((clear_line() + line).c_str(), stderr);
  }

  void draw_bar() const {
    if (!is_terminal_)
      return;
    // The number of steps is an estimate, so the bar slows down and is never quite full.
    const size_t filled = kBarWidth * done_ / std::max(steps_, done_ + 1);
    const std::string bar =
        fmt::format("[{:<{}}] {} ({}, {:.0f} s)", std::string(filled, '=') + '>', kBarWidth, stage_,
                    counted(compiles_, "compile"), seconds_since(start_));
    const size_t width = terminal_width(STDERR_FILENO);
    std::fputs((clear_line() + bar.substr(0, (width > 0 ? width : kUsualWidth) - 1)).c_str(),
               stderr);
  }

  bool is_terminal_ = is_smart_terminal(STDERR_FILENO);
  Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  std::string stage_;
  size_t steps_ = 0;
  size_t done_ = 0;
  size_t compiles_ = 0;
};

} // namespace culpa
