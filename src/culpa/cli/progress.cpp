#include "culpa/cli/progress.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "culpa/finding/wording.h"
#include "culpa/hunt/case.h"

namespace culpa {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
constexpr size_t kBarWidth = 20;
constexpr size_t kUsualWidth = 80;

} // namespace

bool is_smart_terminal(int descriptor) {
  const char* term = std::getenv("TERM");
  return ::isatty(descriptor) && !(term && std::string_view(term) == "dumb");
}

size_t terminal_width(int descriptor) {
  winsize size{};
  return ::ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

ConsoleProgress::ConsoleProgress() : is_terminal_(is_smart_terminal(STDERR_FILENO)) {}

ConsoleProgress::~ConsoleProgress() {
  if (is_terminal_)
    std::fputs(kClearLine, stderr);
}

void ConsoleProgress::begin(std::string_view stage, size_t steps) {
  const std::scoped_lock lock(mutex_);
  const bool is_new = stage != stage_;
  stage_ = stage;
  steps_ = steps;
  done_ = 0;
  if (is_terminal_)
    draw_bar();
  else if (is_new)
    log(stage);
}

void ConsoleProgress::advance() {
  const std::scoped_lock lock(mutex_);
  ++done_;
  ++compiles_;
  if (is_terminal_)
    draw_bar();
}

void ConsoleProgress::found(const Case& culprit) {
  const std::scoped_lock lock(mutex_);
  log(fmt::format("Found {}", printable(subject(culprit.finding))));
  if (is_terminal_)
    draw_bar();
}

void ConsoleProgress::log(std::string_view text) const {
  std::fputs(
      fmt::format("{}[{:6.1f} s] {}\n", is_terminal_ ? kClearLine : "", seconds_since(start_), text)
          .c_str(),
      stderr);
}

void ConsoleProgress::draw_bar() const {
  // The number of steps is an estimate, so the bar slows down and is never quite full.
  const size_t filled = kBarWidth * done_ / std::max(steps_, done_ + 1);
  const std::string bar =
      fmt::format("[{:<{}}] {} ({}, {:.0f} s)", std::string(filled, '=') + '>', kBarWidth, stage_,
                  counted(compiles_, "compile"), seconds_since(start_));
  const size_t width = terminal_width(STDERR_FILENO);
  std::fputs((kClearLine + bar.substr(0, (width > 0 ? width : kUsualWidth) - 1)).c_str(), stderr);
}

} // namespace culpa
