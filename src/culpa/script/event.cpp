#include "culpa/script/event.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "culpa/backend/channel.h"
#include "culpa/backend/transfer.h"

namespace culpa::script {

std::string Event::title() const {
  if (type == Type::End)
    return "the script's end";
  return type == Type::Call ? fmt::format("call {} of {}", call, name)
                            : fmt::format("the backward pass after call {}", call);
}

Event decode_event(const nlohmann::json& reply, const fs::path& file) {
  constexpr size_t kLongestMessage = 4000;
  const std::string kind = reply.value("kind", "call");
  Event event{.type = kind == "call"  ? Event::Type::Call
                      : kind == "end" ? Event::Type::End
                                      : Event::Type::Backward,
              .call = reply.value("call", size_t{0}),
              .name = reply.value("name", ""),
              .source = reply.value("source", ""),
              .is_cut = reply.value("is_cut", false),
              .labels = reply.value("labels", Strings()),
              .bytes = reply.value("bytes", size_t{0}),
              .facts = reply.value("facts", Event::Texts()),
              .aliases = reply.value("aliases", Event::Texts()),
              .written = reply.value("written", Strings()),
              .unchecked = reply.value("unchecked", Strings()),
              .precision = precision_named(reply.value("precision", "float64")),
              .is_random = reply.value("is_random", false),
              .random_states = reply.value("random_states", Strings()),
              .graphs = reply.value("graphs", size_t{0}),
              .backend = reply.value("backend", ""),
              .version = reply.value("version", "")};
  if (const std::string text = reply.value("exception", ""); !text.empty())
    event.failure = {means_out_of_memory(text)                ? Kind::Memory
                     : reply.value("is_compile_error", false) ? Kind::CompileError
                                                              : Kind::Crash,
                     shorten(text, kLongestMessage)};
  if (reply.contains("values") && !reply.at("values").empty())
    event.values = map_results(reply.at("values"), file);
  return event;
}

} // namespace culpa::script
