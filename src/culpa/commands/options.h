// The one table of options, behind the command line, Python's keywords and the probe cache's key.
#pragma once

#include "culpa/commands/job.h"

namespace culpa {

/// How many values follow an option's flag.
enum class Arity : uint8_t {
  None,
  One,
  /// One each time that the flag is given.
  Repeated,
  Several,
  /// Another program and its arguments, which take up the rest of the command line.
  Program,
};

/// Ties an option to its field in a `Job`.
struct OptionParser {
  Arity arity = Arity::One;
  /// What stands for the value in the help, as in "FILE".
  std::string_view placeholder;
  /// Throws an `Error` that names `flag`. It is empty if the option's presence says all.
  std::function<void(const Strings& values, std::string_view flag)> parse;
  /// The field's value before parsing. Empty if there is nothing to show.
  std::string default_value;
};

struct Option {
  struct Traits {
    /// Another flag for it.
    std::string_view alias;
    /// It can change the outcome of a probe, and so is part of the cache's key. The model and the
    /// inputs need no such mark, since their contents are hashed.
    bool changes_probes = false;
    std::string_view needs;
    std::vector<std::string_view> excludes;
  };

  /// As in "--seed", or with no dashes a positional argument.
  std::string_view name;
  std::string_view help;
  std::vector<Command> commands;
  OptionParser parser;
  Traits traits;

  bool is_positional() const { return !name.starts_with('-'); }
};

/// The name of the option that takes the words after "--", for a script.
inline constexpr std::string_view kScriptArguments = "script's arguments";

/// The values that the user gave, by the name of their option.
using Arguments = std::map<std::string, Strings, std::less<>>;

/// The options of the job's command. Their parsers write into `job`, which must outlive them.
std::vector<Option> options_of(Job& job);

/// Throws `Error` for a bad value, and for options that do not go together.
Job make_job(Command command, Arguments arguments);

/// The command's flags as Python's keywords: `--max-memory` is `max_memory`, and `--no-cache` is
/// both `no_cache` and its opposite, `cache`.
Strings keywords_of(Command command);
/// Names the values by their options. That of a flag which takes none is "true" or "false".
Arguments from_keywords(Command command, const Arguments& keywords);
/// The message with the command's flags spelt as keywords. A flag that occurs in one of the values
/// that the user gave stays, since the message may be quoting that.
std::string with_keywords(Command command, const std::string& message, const Arguments& given);

} // namespace culpa
