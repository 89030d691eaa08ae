#include "culpa/backend/channel.h"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

namespace culpa {

using nlohmann::json;

bool means_out_of_memory(std::string_view message) {
  constexpr auto kPhrases = std::to_array<std::string_view>(
      {"bad_alloc", "memoryerror", "out of memory", "can't allocate memory",
       "could not allocate memory", "[errno 12]", "is smaller than requested bytes"});
  // What follows "failed to allocate", perhaps after a number.
  constexpr auto kObjects = std::to_array<std::string_view>(
      {"memory", "bytes", "host memory", "device memory", "output tensor", "pinned buffer",
       "external initializer buffer"});
  constexpr std::string_view kFailed = "failed to allocate ";

  const std::string text = lower_case(message);
  for (size_t at = text.find(kFailed); at != std::string::npos; at = text.find(kFailed, at)) {
    at = std::min(text.find_first_not_of("0123456789 ", at + kFailed.size()), text.size());
    const std::string_view rest = std::string_view(text).substr(at);
    if (std::ranges::any_of(kObjects, [&](auto object) { return rest.starts_with(object); }))
      return true;
  }
  return std::ranges::any_of(kPhrases, [&](auto phrase) { return contains(text, phrase); });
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
  const bool is_unsupported = cause == "unsupported";
  const bool is_memory = cause == "memory" || (!is_unsupported && means_out_of_memory(text));
  throw Fault(phase, is_memory ? Fault::Cause::Memory : Fault::Cause::Exception,
              fmt::format("{}: {}", reply.value("type", "Error"), text), is_unsupported);
}

} // namespace culpa
