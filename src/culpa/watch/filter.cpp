#include "culpa/watch/filter.h"

#include <algorithm>

#include <fnmatch.h>

namespace culpa {
namespace {

bool matches_any(const Strings& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return contains(name, pattern) || ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

} // namespace

std::string_view Filter::reason_to_skip(size_t number, const std::string& name,
                                        std::string_view signature, History& history) const {
  if (!history.is_wanted)
    history.is_wanted =
        (rules_.only.empty() || matches_any(rules_.only, name)) && !matches_any(rules_.skip, name);
  if (!*history.is_wanted)
    return "it is filtered out by name";
  if (number <= rules_.skip_first)
    return "it is among the first calls, which are skipped";
  if (history.eligible++ % rules_.every != 0)
    return "only some calls are sampled";
  const size_t key = needs_signatures() ? std::hash<std::string_view>()(signature) : 0;
  if (rules_.once != Once::No && !history.signatures.insert(key).second)
    return needs_signatures() ? "each signature is checked once" : "each name is checked once";
  return "";
}

} // namespace culpa
