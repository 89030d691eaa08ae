#include "culpa/cli/cli.h"

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include "culpa/cli/arguments.h"
#include "culpa/cli/progress.h"
#include "culpa/commands/backends.h"
#include "culpa/finding/json.h"
#include "culpa/report/terminal.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

enum ExitCode : uint8_t { Passed = 0, Failed = 1, CouldNot = 2, Inconclusive = 3 };

/// While this lives, Ctrl-C and a request to end cancel the job. The same signal again ends culpa.
class CancelOnSignal {
public:
  explicit CancelOnSignal(Cancellation& cancellation) {
    current = &cancellation;
    struct sigaction action{};
    action.sa_handler = [](int) { current.load()->request(); };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    for (size_t k = 0; k < kSignals.size(); ++k) {
      ::sigaction(kSignals[k], &action, &previous_[k]);
      if (previous_[k].sa_handler == SIG_IGN && kSignals[k] == SIGHUP) // As under nohup.
        ::sigaction(kSignals[k], &previous_[k], nullptr);
    }
  }
  CancelOnSignal(const CancelOnSignal&) = delete;
  CancelOnSignal& operator=(const CancelOnSignal&) = delete;
  ~CancelOnSignal() {
    for (size_t k = 0; k < kSignals.size(); ++k)
      ::sigaction(kSignals[k], &previous_[k], nullptr);
  }

private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};
  static inline std::atomic<Cancellation*> current;
  std::array<struct sigaction, kSignals.size()> previous_{};
};

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw Error("cannot write to standard output");
}

class Command {
public:
  Command(const Invocation& invocation, const Host& host) : json_(invocation.json), host_(host) {
    cancellation_.expire_after(invocation.max_seconds);
    // A script that is watched hears of signals itself, and a diff has nothing to keep.
    if (!std::holds_alternative<WatchJob>(invocation.job) &&
        !std::holds_alternative<DiffJob>(invocation.job))
      on_signal_.emplace(cancellation_);
  }

  ExitCode operator()(const Help& help) const {
    print(help.text);
    return Passed;
  }

  ExitCode operator()(const HuntJob& job) const {
    return show([&] {
      ConsoleProgress progress;
      return run_hunt(job, host_, progress, cancellation_);
    }());
  }

  ExitCode operator()(const DiffJob& job) const { return show(run_diff(job, host_)); }

  ExitCode operator()(const ReplayJob& job) const {
    return show(run_replay(job, host_, cancellation_));
  }

  ExitCode operator()(const WatchJob& job) const { return show(run_watch(job, host_)); }

  ExitCode operator()(ListBackends) const {
    Json list = Json::array();
    std::string table;
    for (const BackendStatus& status : list_backends(host_.python, cancellation_)) {
      const bool is_usable = !status.version.empty();
      list.push_back({{"name", status.name},
                      {"format", status.format},
                      {"version", is_usable ? Json(status.version) : Json()},
                      {"advice", is_usable ? Json() : Json(status.advice)}});
      table += fmt::format("{:<12} {:<6} {}\n", status.name, status.format,
                           printable(is_usable ? status.version : status.advice));
    }
    print(json_ ? dump(list, 2) + '\n' : table);
    return Passed;
  }

private:
  ExitCode show(const Report& report) const {
    const char* no_colour = std::getenv("NO_COLOR");
    const bool use_colour = is_smart_terminal(STDOUT_FILENO) && !(no_colour && *no_colour);
    print(json_ ? to_json(report)
                : render_for_terminal(report, use_colour, terminal_width(STDOUT_FILENO)));
    if (report.verdict == Verdict::Inconclusive)
      return Inconclusive;
    return report.verdict == Verdict::Pass ? Passed : Failed;
  }

  bool json_;
  const Host& host_;
  Cancellation cancellation_;
  std::optional<CancelOnSignal> on_signal_;
};

void complain(std::string_view message) {
  std::fputs("culpa: ", stderr);
  for (const std::string& line : split(message, '\n'))
    std::fputs((printable(line) + '\n').c_str(), stderr);
}

} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only if there is no memory left for the message.
int run_command_line(const Strings& arguments, const Host& host) noexcept {
  try {
    const Invocation invocation = parse_arguments(arguments);
    return std::visit(Command(invocation, host), invocation.job);
  } catch (const Error& error) {
    complain(error.what());
  } catch (const Cancelled& cancelled) {
    complain(fmt::format("there is no result, since {}", cancelled.what()));
    return Inconclusive;
  } catch (const std::bad_alloc&) {
    complain("out of memory");
  } catch (const std::exception& error) {
    complain(fmt::format("internal error, please report it: {}", error.what()));
  }
  return CouldNot;
}

} // namespace culpa
