#include "culpa/backend/channel.h"

#include <nlohmann/json.hpp>

namespace culpa {

using nlohmann::json;

bool Channel::means_out_of_memory(std::string_view message) {
  const std::string text = lower_case(message);
  return contains(text, "bad_alloc") || contains(text, "failed to allocate") ||
         contains(text, "out of memory") || contains(text, "memoryerror");
}

json Channel::ask(const json& request, Fault::Phase phase) {
  constexpr size_t kLongestMessage = 4000;
  static const auto t0 = std::chrono::steady_clock::now();
  const auto now = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - t0).count();
  };
  const double t1 = now(); // TRACE
  json reply = exchange(request.dump(-1, ' ', true, json::error_handler_t::replace), phase);
  if (getenv("TRACE"))
    fprintf(stderr, "   %.3f +%.3f %s %s in=%zu\n", t1, now() - t1, request["do"].dump().c_str(),
            request.value("options", json()).dump().substr(0, 40).c_str(),
            request.value("inputs", json()).size()); // TRACE
  if (!reply.contains("error"))
    return reply;
  const std::string cause = reply.at("cause");
  const std::string text = shorten(trim(reply.at("error").get<std::string>()), kLongestMessage);
  if (cause == "missing")
    throw NotInstalled("{}", text);
  if (cause == "setup")
    throw Error("{}", text);
  if (cause == "bad" || cause == "skip")
    throw Fault(phase, cause == "bad" ? Fault::Cause::Rejected : Fault::Cause::Skipped, text);
  if (cause == "crash")
    throw Fault(phase, Fault::Cause::Crash, text);
  const bool is_memory = cause == "memory" || means_out_of_memory(text);
  throw Fault(phase, is_memory ? Fault::Cause::Memory : Fault::Cause::Exception,
              fmt::format("{}: {}", reply.value("type", "Error"), text));
}

} // namespace culpa
