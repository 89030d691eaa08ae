#include "culpa/cli/cli.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include "culpa/cli/progress.h"
#include "culpa/commands/backends.h"
#include "culpa/finding/json.h"
#include "culpa/report/terminal.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

enum ExitCode : uint8_t { Passed = 0, Failed = 1, CouldNot = 2, Inconclusive = 3 };

/// While this lives, Ctrl-C, SIGTERM and SIGHUP cancel the job. The same signal again ends culpa.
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

void show_backends(const Job& job, const Host& host, const Cancellation& cancellation) {
  Json list = Json::array();
  std::string table;
  const std::vector<BackendStatus> backends = list_backends(host.python, cancellation);
  size_t width = 0;
  for (const BackendStatus& status : backends)
    width = std::max(width, status.name.size() + 1);
  for (const BackendStatus& status : backends) {
    const bool is_usable = !status.version.empty();
    list.push_back({{"name", status.name},
                    {"format", status.format},
                    {"version", is_usable ? Json(status.version) : Json()},
                    {"advice", is_usable ? Json() : Json(status.advice)}});
    table += fmt::format("{:<{}} {:<6} {}\n", status.name, width, status.format,
                         printable(is_usable ? status.version : status.advice));
  }
  print(job.json ? dump(list, 2) + '\n' : table);
}

ExitCode show_report(const Job& job, const Report& report) {
  const char* no_colour = std::getenv("NO_COLOR");
  const bool use_colour = is_smart_terminal(STDOUT_FILENO) && !(no_colour && *no_colour);
  print(job.json ? to_json(report)
                 : render_for_terminal(
                       report, {use_colour, terminal_width(STDOUT_FILENO), job.is_verbose}));
  if (report.verdict == Verdict::Inconclusive)
    return Inconclusive;
  return report.verdict == Verdict::Pass ? Passed : Failed;
}

/// The progress bar is gone before the report is printed.
Report run_with_progress(const Job& job, const Host& host, const Cancellation& cancellation) {
  ConsoleProgress progress;
  return (job.command == Command::Check ? run_check : run_hunt)(job, host, progress, cancellation);
}

ExitCode run_job(const Job& job, const Host& host) {
  // A watched script handles signals itself, and an interrupted diff has nothing to report.
  if (job.command == Command::Watch)
    return show_report(job, run_watch(job, host));
  if (job.command == Command::Diff)
    return show_report(job, run_diff(job, host));

  Cancellation cancellation;
  cancellation.expire_after(job.max_seconds);
  const CancelOnSignal on_signal(cancellation);
  if (job.command == Command::Backends) {
    show_backends(job, host, cancellation);
    return Passed;
  }
  return show_report(job, job.command == Command::Replay
                              ? run_replay(job, host, cancellation)
                              : run_with_progress(job, host, cancellation));
}

void complain(std::string_view message) {
  std::fputs("culpa: ", stderr);
  for (const std::string& line : split(message, '\n'))
    std::fputs((printable(line) + '\n').c_str(), stderr);
}

} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only if there is no memory left for the message.
int run_command_line(const Strings& arguments, const Host& host) noexcept {
  try {
    const std::variant<Help, Job> parsed = parse_arguments(arguments);
    if (const Job* job = std::get_if<Job>(&parsed))
      return run_job(*job, host);
    print(std::get<Help>(parsed).text);
    return Passed;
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
