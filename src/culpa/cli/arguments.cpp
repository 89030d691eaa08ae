#include "culpa/cli/arguments.h"

#include <algorithm>

#include <CLI/CLI.hpp>

#include "culpa/cli/flags.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

constexpr const char* kFooter = R"(A SPEC is name[:key=value,...]; `culpa backends` lists the names.
Exit codes: 0 pass, 1 fail, 2 could not do the job, 3 inconclusive.

Examples:
)";

struct CommandHelp {
  const char* name;
  const char* description;
  /// The first also stands in the overview.
  Strings examples;
};

const std::vector<CommandHelp>& commands() {
  static const std::vector<CommandHelp> all = {
      {"hunt",
       "Find the nodes that the target gets wrong",
       {"model.onnx --target onnxruntime --inputs inputs.npz --out found",
        "model.onnx --target onnxruntime --reference onnxruntime:python=old/bin/python",
        "model.onnx --target 'exec:cmd=npu-run {model} {inputs} {outputs}'",
        "model.onnx --check polygraphy run {model} --onnxrt", "model.py:build --target inductor"}},
      {"check",
       "Give the verdict and a table per node, with no search",
       {"model.onnx --target openvino:precision=f32",
        "half.onnx --reference-model model.onnx --rtol 1e-2 --atol 1e-3",
        "model.onnx --target tvm --load-inputs in.npz --load-outputs out.npz"}},
      {"watch",
       "Check each op or kernel of a running script",
       {"--kernels train.py --epochs 1", "--lockstep iree --on-mismatch fallback generate.py"}},
      {"diff",
       "Compare saved tensors",
       {"expected.npz from-phone/ --model model.onnx",
        "a.bin b.bin --dtype float32 --shape 1x1000"}},
      {"replay", "Run a saved culprit or kernel again", {"found/culprit-1 --target tvm"}},
      {"backends", "List what is installed, and how to install the rest", {"--json"}}};
  return all;
}

void add_commands(CLI::App& app) {
  Strings overview;
  for (const auto& [name, description, examples] : commands()) {
    Strings lines;
    for (const std::string& example : examples)
      lines.push_back(fmt::format("  culpa {} {}", name, example));
    overview.push_back(lines.front());
    app.add_subcommand(name, description)->footer(kFooter + join(lines, "\n"));
  }
  app.footer(kFooter + join(overview, "\n"));
}

/// Takes `--check` and the command after it out of the arguments, since the command's own flags
/// must not be parsed. A command in one quoted word may be followed by more of culpa's.
std::optional<Strings> take_check_command(Strings& arguments) {
  const auto flag = std::ranges::find(arguments, "--check");
  if (flag == arguments.end())
    return std::nullopt;
  const auto first = flag + 1 + (flag + 1 != arguments.end() && flag[1] == "--");
  if (first == arguments.end())
    throw Error("--check has no command; expected one, as in --check ./is-good.sh {{model}}");
  std::error_code ignored;
  const bool is_one_word = contains(*first, " ") && !fs::exists(*first, ignored);
  Strings command = is_one_word ? CLI::detail::split_up(*first) : Strings(first, arguments.end());
  arguments.erase(flag, is_one_word ? first + 1 : arguments.end());
  return command;
}

/// CLI11 would split a bare "[0,1]" into two values.
void protect_ranges(Strings& arguments) {
  bool is_range = false;
  for (std::string& argument : arguments) {
    if (argument.starts_with("--val-range=["))
      argument.insert(argument.find('['), ":");
    else if (is_range && argument.starts_with('['))
      argument.insert(0, ":");
    if (argument.starts_with('-'))
      is_range = argument.starts_with("--val-range");
  }
}

/// Takes the script's arguments out of a `watch` command, since they must not be parsed.
Strings take_script_arguments(const CLI::App& watch, Strings& arguments) {
  if (arguments.empty() || arguments.front() != watch.get_name())
    return {};
  size_t script = 1;
  while (script < arguments.size() && arguments[script].starts_with('-')) {
    const CLI::Option* option = watch.get_option_no_throw(arguments[script++]);
    script += option && option->get_expected_min() > 0;
  }
  const auto first =
      arguments.begin() + static_cast<ptrdiff_t>(std::min(script + 1, arguments.size()));
  Strings own(first, arguments.end());
  arguments.erase(first, arguments.end());
  return own;
}

} // namespace

Invocation parse_arguments(Strings arguments) {
  CLI::App app("Names the ops that a compiler or runtime gets wrong, and writes a reproducer.",
               "culpa");
  app.set_version_flag("--version", "culpa " CULPA_VERSION);
  app.require_subcommand(0, 1);
  add_commands(app);
  const auto command = [&](const char* name) -> CLI::App& { return *app.get_subcommand(name); };

  HuntFlags hunt;
  WatchFlags watch;
  DiffFlags diff;
  ReportFlags report;
  std::string folder;
  hunt.add_to(command("hunt"), /*search=*/true);
  hunt.add_to(command("check"), /*search=*/false);
  watch.add_to(command("watch"));
  diff.add_to(command("diff"));
  command("replay")
      .add_option("folder", folder, "A culprit's folder")
      ->required()
      ->type_name("DIR");
  command("replay")
      .add_option("--target", hunt.target, "A back end other than the one it was found on")
      ->type_name("SPEC");
  for (const char* name : {"hunt", "check", "watch", "diff", "replay"})
    report.add_to(command(name));
  command("backends").add_flag("--json", report.json, "Print the list as JSON");

  const Strings script_arguments = take_script_arguments(command("watch"), arguments);
  const std::optional<Strings> check_command = take_check_command(arguments);
  protect_ranges(arguments);
  std::ranges::reverse(arguments); // CLI11 takes them last first.
  try {
    app.parse(arguments);
  } catch (const CLI::CallForVersion& version) {
    return {Help{std::string(version.what()) + '\n'}};
  } catch (const CLI::CallForHelp&) {
    return {Help{app.help()}};
  } catch (const CLI::ParseError& error) {
    throw Error("{}; see culpa --help", error.what());
  }
  hunt.check = check_command.value_or(hunt.check);
  append(watch.made.command, script_arguments);

  Invocation invocation{.json = report.json, .max_seconds = hunt.max_seconds};
  if (command("hunt") || command("check"))
    invocation.job = std::move(hunt).job(report, /*search=*/command("hunt").parsed());
  else if (check_command)
    throw Error("--check is a flag of hunt and check; see culpa --help");
  else if (command("watch"))
    invocation.job = std::move(watch).job(report);
  else if (command("diff"))
    invocation.job = std::move(diff).job(report);
  else if (command("replay"))
    invocation.job = ReplayJob{
        folder, hunt.target.empty() ? std::nullopt : std::optional(Spec::parse(hunt.target)),
        report.out, report.ci};
  else if (command("backends"))
    invocation.job = ListBackends();
  else
    throw Error(
        "expected a command: hunt, check, watch, diff, replay or backends; see culpa --help");
  return invocation;
}

} // namespace culpa
