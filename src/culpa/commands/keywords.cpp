#include <algorithm>

#include "culpa/commands/options.h"
#include "culpa/commands/settings.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

struct Keyword {
  std::string flag;
  bool is_switch = false;
  /// It is true when the flag is absent.
  bool is_opposite = false;
};

std::string keyword_for(std::string_view flag) {
  std::string keyword(flag.substr(2));
  std::ranges::replace(keyword, '-', '_');
  return keyword;
}

std::map<std::string, Keyword> keyword_table(Command command) {
  Job job{.command = command};
  std::map<std::string, Keyword> keywords;
  for (const Option& option : options_of(job))
    for (const std::string_view flag : {option.name, option.alias}) {
      if (!flag.starts_with("--"))
        continue;
      const std::string name(option.name), keyword = keyword_for(flag);
      keywords[keyword] = {name, option.parser.arity == Arity::None};
      if (keyword.starts_with("no_"))
        keywords[keyword.substr(3)] = {.flag = name, .is_switch = true, .is_opposite = true};
    }
  return keywords;
}

} // namespace

Strings keywords_of(Command command) {
  Strings names;
  for (const auto& [name, keyword] : keyword_table(command))
    names.push_back(name);
  return names;
}

Arguments from_keywords(Command command, const Arguments& keywords) {
  const std::map<std::string, Keyword> table = keyword_table(command);
  Arguments arguments;
  for (const auto& [name, values] : keywords) {
    const Keyword& keyword = table.at(name);
    if (keyword.is_switch) {
      const bool is_true = parse_choice(lower_case(join(values)), {"false", "true"}, name) == 1;
      if (is_true != keyword.is_opposite)
        arguments.try_emplace(keyword.flag);
    } else if (!arguments.try_emplace(keyword.flag, values).second) {
      throw Error("{} is another name for {}; expected only one of them", name, keyword.flag);
    }
  }
  return arguments;
}

std::string with_keywords(Command command, const std::string& message, const Arguments& given) {
  const std::map<std::string, Keyword> table = keyword_table(command);
  std::string users_text;
  for (const auto& [name, values] : given)
    users_text += join(values) + ' ';

  Strings words = split(message, ' ');
  for (std::string& word : words) {
    const std::string flag = word.substr(0, word.find_first_of(";,.:\n"));
    if (flag.starts_with("--") && table.contains(keyword_for(flag)) && !contains(users_text, flag))
      word.replace(0, flag.size(), keyword_for(flag));
  }
  return join(words, " ");
}

} // namespace culpa
