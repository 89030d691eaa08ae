#include "culpa/backend/spec.h"

#include "culpa/support/error.h"
#include "culpa/support/text.h"

namespace culpa {
namespace {

/// Takes a value in double quotes off the front of `rest`. Unset if the quotes do not close.
std::optional<std::string> take_quoted(std::string_view& rest) {
  std::string value;
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest.substr(at, 2) == "\"\"") {
      ++at;
    } else if (rest[at] == '"') {
      rest.remove_prefix(at + 1);
      return value;
    }
    value += rest[at];
  }
  return std::nullopt;
}

/// Takes all up to the next comma, and that comma, off the front of `rest`.
std::string_view take_plain(std::string_view& rest) {
  const std::string_view value = rest.substr(0, rest.find(','));
  rest.remove_prefix(std::min(value.size() + 1, rest.size()));
  return trim(value);
}

std::string take_value(std::string_view& rest, std::string_view whole) {
  rest = trim(rest);
  if (!rest.starts_with('"'))
    return std::string(take_plain(rest));
  const std::optional<std::string> value = take_quoted(rest);
  if (!value || !take_plain(rest).empty())
    throw Error("back end '{}' has a stray quote; expected key=\"value\" and then a comma", whole);
  return *value;
}

/// Where the key at the front of `rest` ends, if that is what `rest` starts with.
std::optional<size_t> end_of_key(std::string_view rest) {
  const size_t end = rest.find_first_of("=,:/");
  return end < rest.size() && rest[end] == '=' ? std::optional(end) : std::nullopt;
}

/// A path may hold colons of its own, so the name ends at the first that options follow.
size_t end_of_name(std::string_view text) {
  for (size_t colon = text.find(':'); colon < text.size(); colon = text.find(':', colon + 1))
    if (colon + 1 == text.size() || end_of_key(text.substr(colon + 1)))
      return colon;
  return text.ends_with(".py") ? text.size() : text.rfind(':');
}

} // namespace

Spec Spec::parse(std::string_view text) {
  const size_t colon = end_of_name(text);
  Spec spec{std::string(trim(text.substr(0, colon)))};
  std::string_view rest = colon < text.size() ? text.substr(colon + 1) : "";
  while (!rest.empty()) {
    const std::optional<size_t> equals = end_of_key(rest);
    const std::string key(trim(rest.substr(0, rest.find_first_of("=,"))));
    if (!equals || key.empty())
      throw Error("back end '{}' has the option '{}'; expected key=value, with a value that holds "
                  "commas in double quotes",
                  text, key);
    rest.remove_prefix(*equals + 1);
    if (!spec.options.emplace(key, take_value(rest, text)).second)
      throw Error("back end '{}' sets '{}' twice; expected each option once", text, key);
  }
  return spec;
}

std::string Spec::text() const {
  Strings settings;
  for (const auto& [key, value] : options) {
    const bool is_plain = !contains(value, ",") && !value.starts_with('"') && trim(value) == value;
    settings.push_back(is_plain ? fmt::format("{}={}", key, value)
                                : fmt::format("{}=\"{}\"", key, join(split(value, '"'), "\"\"")));
  }
  return settings.empty() ? name : fmt::format("{}:{}", name, join(settings, ","));
}

std::string Spec::option(const std::string& key) const {
  const auto found = options.find(key);
  return found == options.end() ? "" : found->second;
}

Spec Spec::with(const Options& others) const {
  Spec changed{name, others};
  changed.options.insert(options.begin(), options.end());
  return changed;
}

Spec::Options Spec::own_options() const {
  Options own = options;
  own.erase("python");
  own.erase("resource");
  return own;
}

Spec Spec::shown() const {
  Spec spec = *this;
  spec.options.erase("payload");
  return spec;
}

} // namespace culpa
