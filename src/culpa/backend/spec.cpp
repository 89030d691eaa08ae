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

} // namespace

Spec Spec::parse(std::string_view text) {
  const size_t colon = text.find(':');
  Spec spec{std::string(trim(text.substr(0, colon)))};
  std::string_view rest = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  while (!rest.empty()) {
    const size_t equals = rest.find_first_of("=,");
    const std::string key(trim(rest.substr(0, equals)));
    if (equals == std::string_view::npos || rest[equals] != '=' || key.empty())
      throw Error("back end '{}' has the option '{}'; expected key=value, with a value that holds "
                  "commas in double quotes",
                  text, key);
    rest.remove_prefix(equals + 1);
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

Spec Spec::with(const std::map<std::string, std::string>& others) const {
  Spec changed{name, others};
  changed.options.insert(options.begin(), options.end());
  return changed;
}

} // namespace culpa
