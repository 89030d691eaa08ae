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
  json reply = exchange(request.dump(-1, ' ', true, json::error_handler_t::replace), phase);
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
