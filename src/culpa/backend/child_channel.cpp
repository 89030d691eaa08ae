#include "culpa/backend/child_channel.h"

#include <array>
#include <csignal>

#include <nlohmann/json.hpp>
#include <poll.h>
#include <unistd.h>

#include "culpa/backend/process.h"

namespace culpa {
namespace {

using nlohmann::json;

/// How often the clock, the memory and Ctrl-C are looked at.
constexpr int kWatchMilliseconds = 25;
constexpr size_t kOutputKept = 4096;

/// Appends what there is to read. False at the end of the stream.
bool read_some(const Descriptor& from, std::string& into) {
  std::array<char, 1 << 16> block;
  const ssize_t count = ::read(from.get(), block.data(), block.size());
  into.append(block.data(), std::max<ssize_t>(count, 0));
  return count > 0 || (count < 0 && errno == EINTR);
}

} // namespace

ChildChannel::ChildChannel(Worker& worker, const Cancellation& cancellation, const Budget& budget,
                           const std::string& greeting)
    : worker_(worker), cancellation_(cancellation), budget_(budget), connection_(worker.fork()) {
  if (!greeting.empty())
    send_all(connection_.messages, greeting + '\n');
  const json welcome = receive(Fault::Phase::Compile, 0);
  if (welcome.contains("error"))
    throw Error("{}", welcome.at("error").get<std::string>());
  if (!welcome.contains("pid"))
    worker_.report_death();
  pid_ = welcome.at("pid");
}

ChildChannel::~ChildChannel() {
  if (pid_ > 0)
    ::killpg(pid_, SIGKILL);
}

json ChildChannel::exchange(const std::string& request, Fault::Phase phase) {
  // If the child has died, the reply says how.
  send_all(connection_.messages, request + '\n');
  json reply =
      receive(phase, phase == Fault::Phase::Run ? budget_.run_seconds : budget_.compile_seconds);
  if (!reply.contains("exit"))
    return reply;
  pid_ = 0;
  const std::string last_line = split(trim(reply.value("output", last_output_)), '\n').back();
  throw Fault(phase, means_out_of_memory(last_line) ? Fault::Cause::Memory : Fault::Cause::Crash,
              fmt::format("the process {}{}{}", describe_exit(reply.at("exit")),
                          last_line.empty() ? "" : "\n", last_line));
}

json ChildChannel::receive(Fault::Phase phase, double seconds) {
  const Clock::time_point start = Clock::now();
  for (double next_weighing = 0;; pump()) {
    for (size_t end = unread_.find('\n'); end != std::string::npos; end = unread_.find('\n')) {
      json message = json::parse(unread_.substr(0, end), nullptr, /*allow_exceptions=*/false);
      unread_.erase(0, end + 1);
      if (message.is_object())
        return message;
    }
    cancellation_.check();
    const double elapsed = seconds_since(start);
    if (seconds > 0 && elapsed > seconds)
      throw Fault(phase, Fault::Cause::Timeout, fmt::format("no answer after {:.3g} s", seconds));
    if (pid_ > 0 && budget_.memory_bytes > 0 && elapsed >= next_weighing) {
      next_weighing = elapsed + kWatchMilliseconds * 1e-3;
      if (resident_bytes(pid_) > budget_.memory_bytes)
        throw Fault(phase, Fault::Cause::Memory,
                    fmt::format("it took more than {} MiB of memory", budget_.memory_bytes >> 20));
    }
  }
}

void ChildChannel::pump() {
  std::array<pollfd, 2> watched = {pollfd{connection_.output.get(), POLLIN, 0},
                                   pollfd{connection_.messages.get(), POLLIN, 0}};
  if (::poll(watched.data(), watched.size(), kWatchMilliseconds) <= 0)
    return;
  if (watched[0].revents && !read_some(connection_.output, last_output_))
    connection_.output = {};
  last_output_.erase(0, last_output_.size() - std::min(last_output_.size(), kOutputKept));
  // The worker keeps the socket open until it has told how the child ended.
  if (watched[1].revents && !read_some(connection_.messages, unread_))
    worker_.report_death();
}

} // namespace culpa
