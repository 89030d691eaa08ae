#include "culpa/backend/worker.h"

#include <csignal>
#include <cstdlib>

#include <nlohmann/json.hpp>

namespace culpa {

using nlohmann::json;

namespace {

Strings environment_for(const Scratch& scratch) {
  // With TMPDIR, whatever a killed compiler leaves behind is removed with the scratch folder.
  // Without the timeout, NumPy's idle threads would spin for a tenth of a second on a core that
  // culpa needs.
  Strings variables = {"TMPDIR=" + scratch.folder().string(), "OPENBLAS_THREAD_TIMEOUT=16"};
  // A large tensor in small pages takes longer to fault in than most ops take to compute.
  if (!std::getenv("GLIBC_TUNABLES"))
    variables.emplace_back("GLIBC_TUNABLES=glibc.malloc.hugetlb=1");
  // In a container, a thread for each of the machine's cores makes a healthy model time out.
  if (usable_cpus() < visible_cpus())
    for (const char* name : {"OMP_NUM_THREADS", "CULPA_CPU_QUOTA"})
      if (!std::getenv(name))
        variables.push_back(fmt::format("{}={}", name, usable_cpus()));
  return variables;
}

} // namespace

Worker::Worker(std::string python, const fs::path& program, const std::string& module,
               Scratch& scratch)
    : python_(std::move(python)),
      process_(Subprocess::spawn({python_, program.string(), module}, environment_for(scratch),
                                 scratch.new_path(".log"))) {}

Worker::~Worker() {
  constexpr double kSecondsToEndChildren = 30;
  // A worker that is still importing does not yet watch its socket.
  process_.signal(SIGTERM);
  process_.stop(kSecondsToEndChildren);
}

void Worker::report_death() const {
  const std::string line = process_.last_line();
  throw Error("the worker in {} ended unexpectedly{}; expected Python 3.10 or later, with NumPy",
              python_, line.empty() ? "" : fmt::format(" ({})", shorten(line, 300)));
}

ChildChannel::ChildChannel(Worker& worker, const Cancellation& cancellation, const Budget& budget,
                           const std::string& greeting)
    : worker_(worker), cancellation_(cancellation), budget_(budget), child_(worker.fork()) {
  if (!greeting.empty())
    child_.send(greeting);
  const json welcome = receive(Fault::Phase::Compile, 0);
  if (welcome.contains("error"))
    throw Error("{}", welcome.at("error").get<std::string>());
  if (!welcome.contains("pid"))
    worker_.report_death();
  child_.adopt(welcome.at("pid"));
}

json ChildChannel::exchange(const std::string& request, Fault::Phase phase) {
  child_.send(request);
  json reply =
      receive(phase, phase == Fault::Phase::Run ? budget_.run_seconds : budget_.compile_seconds);
  // The system kills the largest process, which may be a compiler that the child started.
  if (reply.value("cause", "") == "crash" && contains(reply.value("error", ""), "SIGKILL") &&
      child_.has_seen_oom_kill())
    reply["cause"] = "memory";
  if (!reply.contains("exit"))
    return reply;

  child_.record_exit(reply.at("exit"));
  const std::string line = reply.value("last_line", child_.last_line());
  const bool is_memory = child_.exit().is_oom_kill() || means_out_of_memory(line);
  throw Fault(
      phase, is_memory ? Fault::Cause::Memory : Fault::Cause::Crash,
      fmt::format("the process {}{}{}", child_.exit().describe(), line.empty() ? "" : "\n", line));
}

json ChildChannel::receive(Fault::Phase phase, double seconds) {
  const Subprocess::Limits limits = {seconds, budget_.memory_bytes, [&] { cancellation_.check(); }};
  while (true) {
    const auto [status, line] = child_.receive(limits);
    if (status == Subprocess::Status::OverTime)
      throw Fault(phase, Fault::Cause::Timeout, fmt::format("no answer after {:.3g} s", seconds));
    if (status == Subprocess::Status::OverMemory)
      throw Fault(phase, Fault::Cause::Memory,
                  fmt::format("it took more than {} MiB of memory", budget_.memory_bytes >> 20));
    // A live worker keeps the socket open until it has told how the child ended.
    if (status == Subprocess::Status::Closed)
      worker_.report_death();
    // A child that dies can leave half a line.
    if (json message = json::parse(line, nullptr, /*allow_exceptions=*/false); message.is_object())
      return message;
  }
}

} // namespace culpa
