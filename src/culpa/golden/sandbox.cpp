#include "culpa/golden/sandbox.h"

#include <cstdio>

#include "culpa/golden/messages.h"

namespace culpa::golden {
namespace {

constexpr std::string_view kPrepare = "prepare", kLaunch = "launch";
constexpr double kSecondsToExit = 10;

void serve(Socket& socket, Executor& executor) {
  while (const std::optional<std::string> verb = socket.receive()) {
    const LaunchRequest request = decode_request(socket.receive().value());
    const LaunchResult result =
        verb == kPrepare ? executor.prepare(request) : executor.launch(request);
    std::fflush(nullptr);
    socket.send(encode(result));
  }
}

} // namespace

Sandbox::Sandbox(const std::function<std::unique_ptr<Executor>()>& make, const Runtime& runtime,
                 double timeout)
    : runtime_(runtime), timeout_(timeout),
      child_(Subprocess::fork(runtime.fork, [&](Socket& socket) { serve(socket, *make()); })) {}

Sandbox::~Sandbox() { child_.stop(is_busy_ ? 0 : kSecondsToExit); }

LaunchResult Sandbox::prepare(const LaunchRequest& request) { return ask(kPrepare, request); }
LaunchResult Sandbox::launch(const LaunchRequest& request) { return ask(kLaunch, request); }

LaunchResult Sandbox::ask(std::string_view verb, const LaunchRequest& request) {
  is_busy_ = true;
  child_.send(verb);
  child_.send(encode(request));
  const auto [status, reply] =
      child_.receive({.seconds = timeout_, .check_cancellation = runtime_.poll});
  if (status == Subprocess::Status::Message) {
    is_busy_ = false;
    std::optional<LaunchResult> result = decode_result(reply);
    return result ? std::move(*result)
                  : LaunchResult{LaunchResult::End::Crash,
                                 "the kernel's process sent a damaged message"};
  }
  const bool is_late = status == Subprocess::Status::OverTime;
  child_.stop(is_late ? 0 : kSecondsToExit);
  runtime_.poll(); // Ctrl-C reaches the child too, and is no crash.
  const std::string_view who = verb == kPrepare ? "Its compiler" : "It";
  if (is_late)
    return {LaunchResult::End::Timeout, fmt::format("{} gave no result in {:g} s.", who, timeout_)};
  return {LaunchResult::End::Crash, fmt::format("{} {}.", who, child_.exit().describe())};
}

} // namespace culpa::golden
