#include <algorithm>

#include <CLI/CLI.hpp>

#include "culpa/cli/cli.h"
#include "culpa/commands/options.h"
#include "culpa/commands/settings.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

constexpr const char* kFooter =
    R"(A SPEC is NAME[:key=value,...]. NAME is one that `culpa backends` lists, or a back end's .py file.
Exit codes: 0 pass, 1 fail, 2 could not do the job, 3 inconclusive.

Examples:
)";

struct CommandHelp {
  Command command;
  std::string name;
  std::string description;
  /// The overview shows the first too.
  Strings examples;
};

const std::vector<CommandHelp>& commands() {
  static const std::vector<CommandHelp> all = {
      {Command::Hunt,
       "hunt",
       "Find the nodes that the target gets wrong",
       {"model.onnx --target onnxruntime --inputs inputs.npz --out found",
        "train.py --calls 10 --out found -- --batch-size 8",
        "model.onnx --target onnxruntime --reference onnxruntime:python=old/bin/python",
        "model.onnx --target 'exec:cmd=npu-run {model} {inputs} {outputs}'",
        "model.onnx --check polygraphy run {model} --onnxrt",
        "model.tflite --target litert:accelerator=gpu", "model.py:build --target inductor"}},
      {Command::Check,
       "check",
       "Give the verdict and a table per node, with no search",
       {"model.onnx --target openvino:precision=f32",
        "half.onnx --reference-model model.onnx --rtol 1e-2 --atol 1e-3",
        "model.onnx --target tvm --load-inputs in.npz --load-outputs out.npz"}},
      {Command::Watch,
       "watch",
       "Check each op or kernel of a running script",
       {"--kernels train.py --epochs 1", "--lockstep iree --on-mismatch fallback generate.py"}},
      {Command::Diff,
       "diff",
       "Compare saved tensors",
       {"expected.npz from-phone/ --model model.onnx",
        "a.bin b.bin --dtype float32 --shape 1x1000"}},
      {Command::Replay,
       "replay",
       "Run a saved culprit or kernel again",
       {"found/culprit-1 --target tvm"}},
      {Command::Backends,
       "backends",
       "List what is installed, and how to install the rest",
       {"--json"}}};
  return all;
}

void add_commands(CLI::App& app) {
  Strings overview;
  for (const CommandHelp& command : commands()) {
    Strings lines;
    for (const std::string& example : command.examples)
      lines.push_back(fmt::format("  culpa {} {}", command.name, example));
    overview.push_back(lines.front());
    app.add_subcommand(command.name, command.description)->footer(kFooter + join(lines, "\n"));
  }
  app.footer(kFooter + join(overview, "\n"));
}

/// Has CLI11 store the option's values in `arguments`, as text.
void add_option(CLI::App& app, const Option& option, Arguments& arguments) {
  const OptionParser& parser = option.parser;
  const std::string name(option.name);
  const std::string_view alias = option.traits.alias;
  const std::string flags = alias.empty() ? name : fmt::format("{},{}", name, alias);
  std::string help(option.help);
  if (!parser.default_value.empty())
    help += fmt::format(" [{}]", parser.default_value);

  const auto store = [&arguments, name](const Strings& values) { arguments[name] = values; };
  if (parser.arity == Arity::None) {
    app.add_flag_callback(flags, [store] { store({}); }, help);
    return;
  }
  CLI::Option* added = parser.arity == Arity::One
                           ? app.add_option_function<std::string>(
                                 flags, [store](const std::string& value) { store({value}); }, help)
                           : app.add_option_function<Strings>(flags, store, help)
                                 ->allow_extra_args(parser.arity != Arity::Repeated);
  added->type_name(std::string(parser.placeholder));
  added->required(option.is_positional() && !arguments.contains(name));
}

/// Moves another program and its arguments from `words` to `arguments`, so that CLI11 does not take
/// that program's flags for culpa's. More of culpa's may follow a command in one quoted word.
void take_program(const std::vector<Option>& options, Strings& words, Arguments& arguments) {
  const auto program = std::ranges::find(options, Arity::Program,
                                         [](const Option& option) { return option.parser.arity; });
  if (program == options.end())
    return;
  auto start = words.begin() + 1;
  if (program->is_positional()) {
    while (start != words.end() && start->starts_with('-')) {
      const auto flag = std::ranges::find(options, *start++, &Option::name);
      start += start != words.end() && flag != options.end() && flag->parser.arity != Arity::None;
    }
  } else {
    start = std::ranges::find(words, program->name);
  }
  if (start == words.end())
    return;

  auto first = start, last = words.end();
  if (!program->is_positional()) {
    first += first + 1 != last && first[1] == "--" ? 2 : 1;
    if (first == last)
      throw Error("{0} has no command; expected one, as in {0} ./is-good.sh {{model}}", *start);
    if (is_quoted_command(*first))
      last = first + 1;
  }
  arguments.try_emplace(std::string(program->name), first, last);
  words.erase(start, last);
}

/// Moves what follows "--" to `arguments`, if a script comes before that. Otherwise it only ends
/// the flags, as before a model whose name starts with a dash.
void take_script_arguments(Strings& words, Arguments& arguments) {
  // A back end's file is no script.
  const auto precedes_script = [](const std::string& word, const std::string& next) {
    return word != "--target" && !next.starts_with('-') && script::names_a_script(next);
  };
  const auto dashes = std::ranges::find(words, "--");
  if (dashes == words.end() || std::adjacent_find(words.begin(), dashes, precedes_script) == dashes)
    return;
  arguments.try_emplace(std::string(kScriptArguments), dashes + 1, words.end());
  words.erase(dashes, words.end());
}

/// CLI11 would split a bare "[0,1]" into two values, so this gives it an empty name, as in
/// ":[0,1]".
void protect_ranges(Strings& words) {
  bool is_range = false;
  for (std::string& word : words) {
    if (word.starts_with("--val-range=[") || (is_range && word.starts_with('[')))
      word.insert(word.find('['), ":");
    if (word.starts_with('-'))
      is_range = word.starts_with("--val-range");
  }
}

} // namespace

std::variant<Help, Job> parse_arguments(Strings words) {
  CLI::App app("Names the ops that a compiler or runtime gets wrong, and writes a reproducer.",
               "culpa");
  app.set_version_flag("--version", "culpa " CULPA_VERSION);
  app.require_subcommand(0, 1);
  add_commands(app);

  // Only the chosen command's options are needed. It comes first, unless after --help.
  const auto chosen = std::ranges::find_first_of(words, commands(), {}, {}, &CommandHelp::name);
  std::optional<Command> command;
  Arguments arguments;
  if (chosen != words.end()) {
    command = std::ranges::find(commands(), *chosen, &CommandHelp::name)->command;
    CLI::App& subcommand = *app.get_subcommand(*chosen);
    Job defaults{.command = *command};
    const std::vector<Option> options = options_of(defaults);
    if (chosen == words.begin())
      take_program(options, words, arguments);
    for (const Option& option : options)
      if (option.name == kScriptArguments) {
        take_script_arguments(words, arguments);
        subcommand.footer(fmt::format("{}.\n{}", option.help, subcommand.get_footer()));
      } else {
        add_option(subcommand, option, arguments);
      }
  }

  protect_ranges(words);
  std::ranges::reverse(words); // CLI11 takes them last first.
  try {
    app.parse(words);
  } catch (const CLI::CallForVersion& version) {
    return Help{std::string(version.what()) + '\n'};
  } catch (const CLI::CallForHelp&) {
    return Help{app.help()};
  } catch (const CLI::ParseError& error) {
    throw Error("{}; see culpa --help", error.what());
  }
  if (!command)
    throw Error(
        "expected a command: hunt, check, watch, diff, replay or backends; see culpa --help");
  return make_job(*command, std::move(arguments));
}

} // namespace culpa
