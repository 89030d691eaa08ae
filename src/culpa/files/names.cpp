#include "culpa/files/names.h"

#include <algorithm>
#include <set>

namespace culpa {
namespace {

using Index = std::map<std::string, std::set<size_t>>;

/// What is left of a name once a tool has made it safe for a file system.
std::string flatten(std::string_view name) {
  std::string flat(name);
  std::ranges::replace_if(flat, [](char c) { return contains("/\\:.; ", {&c, 1}); }, '_');
  return flat.erase(0, flat.find_first_not_of('_'));
}

Strings spellings_of(std::string_view name) {
  constexpr std::string_view kFirstResult = ":0";
  if (!name.ends_with(kFirstResult))
    return {flatten(name)};
  return {flatten(name), flatten(name.substr(0, name.size() - kFirstResult.size()))};
}

Index index_spellings(const Strings& names) {
  Index index;
  for (size_t k = 0; k < names.size(); ++k)
    for (const std::string& spelling : spellings_of(names[k]))
      index[spelling].insert(k);
  return index;
}

/// The only name in the index that shares a spelling with `name`.
std::optional<size_t> only_alike(const Index& index, std::string_view name) {
  std::optional<size_t> only;
  for (const std::string& spelling : spellings_of(name)) {
    const auto found = index.find(spelling);
    if (found == index.end())
      continue;
    const size_t first = *found->second.begin();
    if (found->second.size() > 1 || only.value_or(first) != first)
      return std::nullopt;
    only = first;
  }
  return only;
}

std::string_view without_number(std::string_view name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

/// The matches completed by position, if that places every tensor and contradicts no name.
std::optional<Matches> complete_by_position(const Strings& names, Matches matches) {
  if (names.size() != matches.size())
    return std::nullopt;
  const std::set<std::optional<size_t>> placed(matches.begin(), matches.end());
  std::set<std::string_view> prefixes;
  for (size_t k = 0; k < names.size(); ++k) {
    const std::optional<size_t> position = position_named(names[k]);
    if (!position && placed.contains(k))
      continue;
    if (!position || *position >= matches.size() ||
        matches[*position] != (placed.contains(k) ? std::optional(k) : std::nullopt))
      return std::nullopt;
    matches[*position] = k;
    prefixes.insert(without_number(names[k]));
  }
  return prefixes.size() == 1 ? std::optional(matches) : std::nullopt;
}

} // namespace

Matches match_spellings(const Strings& names, const Strings& wanted) {
  Index exact;
  for (size_t k = 0; k < names.size(); ++k)
    exact[names[k]].insert(k);
  const Index have = index_spellings(names), want = index_spellings(wanted);

  Matches matches(wanted.size());
  for (size_t k = 0; k < wanted.size(); ++k) {
    if (const auto equal = exact.find(wanted[k]); equal != exact.end() && equal->second.size() == 1)
      matches[k] = *equal->second.begin();
    else if (const auto alike = only_alike(have, wanted[k]);
             alike && only_alike(want, names[*alike]) == k)
      matches[k] = alike;
  }
  return matches;
}

Matches match_spellings_or_positions(const Strings& names, const Strings& wanted) {
  const Matches matches = match_spellings(names, wanted);
  return complete_by_position(names, matches).value_or(matches);
}

Matches match_names(const Sample& sample, const Strings& wanted) {
  if (sample.size() == 1 && wanted.size() == 1)
    return {size_t{0}};
  return match_spellings_or_positions(names_in(sample), wanted);
}

std::optional<size_t> position_named(std::string_view name) {
  const std::string_view prefix = without_number(name);
  if (!prefix.empty() && prefix != "arr_" && prefix != "input_" && prefix != "output_")
    return std::nullopt;
  return parse_whole_number(name.substr(prefix.size()));
}

std::string name_for_position(size_t position) { return "arr_" + std::to_string(position); }

Strings names_in(const Sample& sample) {
  Strings names;
  for (const NamedTensor& tensor : sample)
    names.push_back(tensor.name);
  return names;
}

} // namespace culpa
