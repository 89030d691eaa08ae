#pragma once

#include <mutex>
#include <string>

#include "culpa/hunt/context.h"
#include "culpa/support/cancellation.h"

namespace culpa {

/// Progress on standard error: a bar on a terminal, and plain lines in a log.
class ConsoleProgress final : public Progress {
public:
  ConsoleProgress();
  ConsoleProgress(const ConsoleProgress&) = delete;
  ConsoleProgress& operator=(const ConsoleProgress&) = delete;
  ~ConsoleProgress() override;

  void begin(std::string_view stage, size_t steps) override;
  void advance() override;
  void found(const Case& culprit) override;

private:
  void draw_bar() const;
  void log(std::string_view text) const;

  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  std::string stage_;
  size_t steps_ = 0;
  size_t done_ = 0;
  size_t compiles_ = 0;
};

/// Whether the descriptor is a terminal that understands escape sequences.
bool is_smart_terminal(int descriptor);
/// Zero unless it is a terminal that knows its width.
size_t terminal_width(int descriptor);

} // namespace culpa
