#include "culpa/cli/arguments.h"

#include <algorithm>

#include <CLI/CLI.hpp>

#include "culpa/job/settings.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"

namespace culpa {
namespace {

constexpr const char* kSpecHelp =
    R"(A SPEC is name[:key=value,...]; `culpa backends` lists the names.
Exit codes: 0 pass, 1 fail, 2 could not do the job, 3 inconclusive.

Examples:
  culpa hunt model.onnx --target onnxruntime --inputs inputs.npz --out found/
  culpa hunt model.onnx --target onnxruntime --reference onnxruntime:python=old/bin/python
  culpa hunt model.onnx --target 'exec:cmd=npu-run {model} {inputs} {outputs}'
  culpa hunt model.onnx --check polygraphy run {model} --onnxrt
  culpa hunt model.py:build --target inductor
  culpa check model.onnx --target openvino:precision=f32
  culpa watch --kernels train.py --epochs 1
  culpa replay found/culprit-1 --target tvm)";

/// The flags of every command that compares, as they were typed.
struct VerdictFlags {
  Strings rtol, atol;
  std::string out;

  Tolerances tolerances() const {
    return {parse_tolerance(rtol, "--rtol"), parse_tolerance(atol, "--atol")};
  }
};

struct WatchFlags {
  WatchJob job;
  VerdictFlags verdict;
  bool kernels = false;
  std::string on_mismatch = "warn", flow = "eager", once, max_dump_bytes = "256M";
};

/// The flags of `hunt` and `check`, as they were typed.
struct HuntFlags {
  HuntJob job;
  VerdictFlags verdict;
  Strings inputs, shapes, ranges, check;
  std::string target, reference, max_memory, fail_regex;
  bool no_cache = false;
};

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

void add_verdict_flags(CLI::App& command, VerdictFlags& flags, Invocation& invocation) {
  command.add_option("--rtol", flags.rtol, "Relative tolerance, in place of the measured noise")
      ->type_name("[DTYPE:]X")
      ->allow_extra_args(false);
  command.add_option("--atol", flags.atol, "Absolute tolerance, in place of the measured noise")
      ->type_name("[DTYPE:]X")
      ->allow_extra_args(false);
  command.add_option("--out", flags.out, "A folder for the report and the reproducers")
      ->type_name("DIR");
  command.add_flag("--json", invocation.json, "Print the report as JSON");
}

void add_input_flags(CLI::App& command, HuntFlags& flags) {
  InputRecipe& recipe = flags.job.options.recipe;
  CLI::Option* inputs =
      command
          .add_option("--inputs", flags.inputs, "An .npz or .npy file; repeat it for more samples")
          ->type_name("FILE");
  for (CLI::Option* option : {
           command.add_option("--input-shapes", flags.shapes, "Shapes of the inputs to make")
               ->type_name("NAME:[1,3,8]"),
           command.add_option("--val-range", flags.ranges, "Range of the values to make")
               ->type_name("[NAME:][0,1]"),
           command.add_option("--seed", recipe.seed, "Seed of the inputs to make"),
           command
               .add_option("--iterations,--iters", recipe.iterations, "How many samples to make")
               ->check(CLI::Range(1, 100000).description("")),
       })
    option->excludes(inputs);
}

CLI::App* add_hunt(CLI::App& app, const char* name, const char* description, HuntFlags& flags,
                   Invocation& invocation) {
  HuntOptions& options = flags.job.options;
  const CLI::Validator seconds = CLI::Range(1e-3, 1e9).description("");
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("model", flags.job.model, "FILE.onnx, FILE.pt2 or FILE.py:FUNCTION")
      ->required()
      ->type_name("MODEL");
  command.add_option("--target", flags.target, "The back end on trial")->type_name("SPEC");
  command
      .add_option("--reference", flags.reference,
                  "The back end to trust [onnxruntime:opt=none, or eager]")
      ->type_name("SPEC");
  command
      .add_option("--check", flags.check,
                  "In place of --target, a command that exits with 0 for good, 125 for skip, and "
                  "otherwise bad. It must come last")
      ->type_name("CMD");
  command
      .add_option("--fail-regex", flags.fail_regex, "The check is bad only if its output matches")
      ->type_name("REGEX");
  add_input_flags(command, flags);
  command.add_flag("--backward", flags.job.backward, "Check gradients too, on inductor");
  add_verdict_flags(command, flags.verdict, invocation);
  command.add_flag("--anonymize", options.anonymize,
                   "Keep weights, inputs and names out of reproducers");
  command.add_option("--timeout", options.timeout, "Seconds for one compile or run on the target")
      ->check(seconds);
  command.add_option("--max-memory", flags.max_memory, "Memory for the target, as in 4G")
      ->type_name("SIZE");
  command
      .add_option("--max-seconds", invocation.max_seconds, "Stop then, and report what is known")
      ->check(seconds);
  command.add_option("-j,--jobs", options.jobs, "How many compiles may run at once")
      ->check(CLI::Range(1, 1024).description(""));
  command.add_flag("--no-cache", flags.no_cache,
                   "Neither use nor keep the results of earlier probes");
  return &command;
}

HuntJob finish(HuntFlags flags, bool search) {
  HuntOptions& options = flags.job.options;
  if (flags.target.empty() == flags.check.empty())
    throw Error("expected either --target SPEC or --check CMD, as in --target onnxruntime");
  if (flags.check.empty() && !flags.fail_regex.empty())
    throw Error("--fail-regex is for the output of a command; expected --check CMD too");
  options.target =
      flags.check.empty() ? Spec::parse(flags.target) : check_spec(flags.check, flags.fail_regex);
  if (!flags.reference.empty())
    options.reference = Spec::parse(flags.reference);
  options.search = search;
  options.tolerances = flags.verdict.tolerances();
  options.recipe.shapes = parse_shapes(flags.shapes);
  options.recipe.ranges = parse_ranges(flags.ranges);
  if (!flags.max_memory.empty())
    options.max_memory = parse_bytes(flags.max_memory, "--max-memory");
  if (!flags.no_cache)
    options.cache = cache_folder();
  options.out = flags.verdict.out;
  flags.job.input_files.assign(flags.inputs.begin(), flags.inputs.end());
  return std::move(flags.job);
}

CLI::App* add_watch(CLI::App& app, WatchFlags& flags, Invocation& invocation) {
  Filter::Rules& filter = flags.job.options.ledger.filter;
  CLI::App& command = *app.add_subcommand("watch", "Check each op or kernel of a running script");
  command.add_flag("--kernels", flags.kernels, "Check each kernel that Inductor launches");
  command.add_option("--lockstep", flags.job.lockstep, "Run each PyTorch op on this back end too")
      ->type_name("SPEC");
  command.add_option("--flow", flags.flow, "In lockstep, whose results the script goes on with")
      ->check(CLI::IsMember({"eager", "target"}));
  command.add_option("--on-mismatch", flags.on_mismatch, "warn, raise or fallback [warn]");
  command.add_option("--only", filter.only, "Check only names that hold or match this")
      ->allow_extra_args(false);
  command.add_option("--skip", filter.skip, "Check no name that holds or matches this")
      ->allow_extra_args(false);
  command.add_option("--skip-first", filter.skip_first, "Leave the first calls unchecked")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_option("--once", flags.once, "Check each name, or each signature, once");
  command.add_option("--every", filter.every, "Check one in so many of each name's calls")
      ->check(CLI::PositiveNumber.description(""));
  command.add_option("--max-dump-bytes", flags.max_dump_bytes, "For all dumps together [256M]")
      ->type_name("SIZE");
  add_verdict_flags(command, flags.verdict, invocation);
  command.add_option("script", flags.job.command, "A Python script, then its own arguments")
      ->required()
      ->type_name("SCRIPT [ARG]...");
  return &command;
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

WatchJob finish(WatchFlags flags, bool json) {
  if (flags.kernels != flags.job.lockstep.empty())
    throw Error("expected either --kernels or --lockstep SPEC, before the script");
  WatchOptions& options = flags.job.options;
  options.on_mismatch = parse_on_mismatch(flags.on_mismatch, "--on-mismatch");
  options.out = flags.verdict.out;
  options.ledger.tolerances = flags.verdict.tolerances();
  options.ledger.filter.once = parse_once(flags.once, "--once");
  options.ledger.max_dump_bytes = parse_bytes(flags.max_dump_bytes, "--max-dump-bytes", 0);
  flags.job.target_flows = flags.flow == "target";
  flags.job.diverts_output = json;
  return std::move(flags.job);
}

} // namespace

Invocation parse_arguments(Strings arguments) {
  Invocation invocation;
  HuntFlags flags;
  WatchFlags watch_flags;
  std::string folder;

  CLI::App app("Names the ops that a compiler or runtime gets wrong, and writes a reproducer.",
               "culpa");
  app.set_version_flag("--version", "culpa " CULPA_VERSION);
  app.footer(kSpecHelp)->require_subcommand(0, 1);
  const CLI::App* hunt =
      add_hunt(app, "hunt", "Find the nodes that the target gets wrong", flags, invocation);
  const CLI::App* check = add_hunt(
      app, "check", "Give the verdict and a table per node, with no search", flags, invocation);
  const CLI::App* watch = add_watch(app, watch_flags, invocation);
  CLI::App* replay = app.add_subcommand("replay", "Run a saved culprit or kernel again");
  replay->add_option("folder", folder, "A culprit's folder")->required()->type_name("DIR");
  replay->add_option("--target", flags.target, "A back end other than the one it was found on")
      ->type_name("SPEC");
  replay->add_option("--out", flags.verdict.out, "A folder for the report")->type_name("DIR");
  replay->add_flag("--json", invocation.json, "Print the report as JSON");
  CLI::App* backends =
      app.add_subcommand("backends", "List what is installed, and how to install the rest");
  backends->add_flag("--json", invocation.json, "Print the list as JSON");

  const Strings script_arguments = take_script_arguments(*watch, arguments);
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
  flags.check = check_command.value_or(flags.check);
  append(watch_flags.job.command, script_arguments);

  if (*hunt || *check)
    invocation.job = finish(std::move(flags), /*search=*/hunt->parsed());
  else if (*watch)
    invocation.job = finish(std::move(watch_flags), invocation.json);
  else if (*replay && !check_command)
    invocation.job = ReplayJob{
        folder, flags.target.empty() ? std::nullopt : std::optional(Spec::parse(flags.target)),
        flags.verdict.out};
  else if (*backends)
    invocation.job = ListBackends();
  else
    throw Error("expected a command: hunt, check, watch, replay or backends; see culpa --help");
  return invocation;
}

} // namespace culpa
