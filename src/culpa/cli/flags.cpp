#include "culpa/cli/flags.h"

#include <CLI/CLI.hpp>

#include "culpa/commands/settings.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"

namespace culpa {
namespace {

CLI::Option* add_path(CLI::App& command, const char* name, fs::path& path, const char* help) {
  return command
      .add_option_function<std::string>(
          name, [&path](const std::string& text) { path = text; }, help)
      ->type_name("FILE");
}

/// A flag that takes one value each time that it is given.
void add_repeatable(CLI::App& command, const char* name, Strings& values, const char* type,
                    const char* help) {
  command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

} // namespace

void ReportFlags::add_to(CLI::App& command) {
  command.add_option("--out", out, "A folder for the report and the reproducers")->type_name("DIR");
  command.add_flag("--json", json, "Print the report as JSON");
  add_path(command, "--junit", ci.junit, "Write the report as JUnit XML too");
  add_path(command, "--baseline", ci.baseline, "Fail only on what this report.json does not have");
}

void ToleranceFlags::add_to(CLI::App& command) {
  add_repeatable(command, "--rtol", rtol, "[DTYPE:]X",
                 "Relative tolerance, in place of culpa's own");
  add_repeatable(command, "--atol", atol, "[DTYPE:]X",
                 "Absolute tolerance, in place of culpa's own");
}

Tolerances ToleranceFlags::parse() const {
  return {parse_tolerance(rtol, "--rtol"), parse_tolerance(atol, "--atol")};
}

void RawFlags::add_to(CLI::App& command) {
  add_repeatable(command, "--shape", shapes, "[NAME:]1x3x8", "The shape of a .bin or .raw file");
  add_repeatable(command, "--dtype", dtypes, "[NAME:]float32", "The format of a .bin or .raw file");
}

ReadOptions RawFlags::parse() const { return {.given = parse_hints(shapes, dtypes)}; }

void HuntFlags::add_inputs(CLI::App& command) {
  InputOptions& recipe = made.options.inputs;
  CLI::Option* files = command
                           .add_option("--inputs,--load-inputs", inputs,
                                       "A file or a folder of tensors; repeat it for more samples")
                           ->type_name("FILE");
  CLI::Option* loader = command
                            .add_option("--data-loader-script", made.data_loader,
                                        "A script whose load_data yields samples, as in Polygraphy")
                            ->type_name("FILE[:FUNCTION]");
  raw.add_to(command);
  for (CLI::Option* option : {
           command.add_option("--input-shapes", shapes, "Shapes of the inputs to make")
               ->type_name("NAME:[1,3,8]"),
           command.add_option("--val-range", ranges, "Range of the values to make")
               ->type_name("[NAME:][0,1]"),
           command.add_option("--seed", recipe.seed, "Seed of the inputs to make"),
           command
               .add_option("--iterations,--iters", recipe.iterations, "How many samples to make")
               ->check(CLI::Range(1, 100000).description("")),
       })
    option->excludes(files)->excludes(loader);
}

void HuntFlags::add_files(CLI::App& command, bool search) {
  add_path(command, "--save-inputs", made.save_inputs,
           "Save the inputs: .npz, .safetensors or .json");
  CLI::Option* save = add_path(command, "--save-outputs", made.save_outputs,
                               "Save the reference's outputs likewise");
  command.add_flag("--all-values", made.saves_all_values, "Save every node's result with them")
      ->needs(save);
  CLI::Option* load = add_path(command, "--load-outputs", made.load_outputs,
                               "Saved outputs, in place of a reference")
                          ->excludes("--reference")
                          ->excludes("--all-values");
  if (!search)
    add_path(command, "--reference-model", made.reference_model,
             "The float32 model that MODEL was converted or quantised from")
        ->excludes(load);
}

void HuntFlags::add_to(CLI::App& command, bool search) {
  HuntOptions& options = made.options;
  const CLI::Validator seconds = CLI::Range(1e-3, 1e9).description("");
  command
      .add_option("model", made.model,
                  "FILE.onnx, FILE.pt2, FILE.py:FUNCTION, or a folder of ONNX files")
      ->required()
      ->type_name("MODEL");
  command.add_option("--target", target, "The back end on trial")->type_name("SPEC");
  command
      .add_option("--reference", reference,
                  "The back end to trust [onnxruntime:opt=none, or eager]")
      ->type_name("SPEC");
  command
      .add_option("--check", check,
                  "In place of --target, a command that exits with 0 for good, 125 for skip, and "
                  "otherwise bad. It must come last")
      ->type_name("CMD");
  command.add_option("--fail-regex", fail_regex, "The check is bad only if its output matches")
      ->type_name("REGEX");
  add_inputs(command);
  add_files(command, search);
  command.add_flag("--backward", made.backward, "Check gradients too, on inductor");
  tolerances.add_to(command);
  command.add_flag("--anonymize", options.anonymize,
                   "Keep weights, inputs and names out of reproducers");
  command.add_option("--timeout", options.timeout, "Seconds for one compile or run on the target")
      ->check(seconds);
  command.add_option("--max-memory", max_memory, "Memory for the target, as in 4G")
      ->type_name("SIZE");
  command.add_option("--max-seconds", max_seconds, "Stop then, and report what is known")
      ->check(seconds);
  command.add_option("-j,--jobs", options.jobs, "How many compiles may run at once")
      ->check(CLI::Range(1, 1024).description(""));
  command
      .add_option("--attempts", options.attempts,
                  "Fresh processes that a passing model is tried in")
      ->check(CLI::Range(1, 100000).description(""));
  command.add_option("--cluster", made.cluster, "Run the back ends on this Ray cluster")
      ->type_name("ADDRESS");
  command.add_flag("--no-cache", no_cache, "Neither use nor keep the results of earlier probes");
}

HuntJob HuntFlags::job(const ReportFlags& report, bool search) && {
  HuntOptions& options = made.options;
  if (!made.reference_model.empty() && !check.empty())
    throw Error("a check gives no values to compare; expected --target with --reference-model");
  if (!made.reference_model.empty() && target.empty())
    target = "onnxruntime:opt=none";
  if (target.empty() == check.empty())
    throw Error("expected either --target SPEC or --check CMD, as in --target onnxruntime");
  if (check.empty() && !fail_regex.empty())
    throw Error("--fail-regex is for the output of a command; expected --check CMD too");
  options.target = check.empty() ? Spec::parse(target) : check_spec(check, fail_regex);
  if (!reference.empty())
    options.reference = Spec::parse(reference);
  made.search = search;
  options.tolerances = tolerances.parse();
  options.inputs.shapes = parse_shapes(shapes);
  options.inputs.ranges = parse_ranges(ranges);
  if (!max_memory.empty())
    options.max_memory = parse_bytes(max_memory, "--max-memory");
  if (!no_cache)
    options.cache = cache_folder();
  options.out = report.out;
  made.ci = report.ci;
  made.reading = raw.parse();
  made.input_files.assign(inputs.begin(), inputs.end());
  return std::move(made);
}

void WatchFlags::add_to(CLI::App& command) {
  Filter::Rules& filter = made.options.recorder.filter;
  command.add_flag("--kernels", kernels, "Check each kernel that Inductor launches");
  command.add_option("--lockstep", made.lockstep, "Run each PyTorch op on this back end too")
      ->type_name("SPEC");
  command.add_option("--flow", flow, "In lockstep, whose results the script goes on with")
      ->check(CLI::IsMember({"eager", "target"}));
  command.add_option("--on-mismatch", on_mismatch, "warn, raise or fallback [warn]");
  command.add_option("--only", filter.only, "Check only names that hold or match this")
      ->allow_extra_args(false);
  command.add_option("--skip", filter.skip, "Check no name that holds or matches this")
      ->allow_extra_args(false);
  command.add_option("--skip-first", filter.skip_first, "Leave the first calls unchecked")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_option("--once", once, "Check each name, or each signature, once");
  command.add_option("--every", filter.every, "Check one in so many of each name's calls")
      ->check(CLI::PositiveNumber.description(""));
  command.add_option("--max-dump-bytes", max_dump_bytes, "For all dumps together [256M]")
      ->type_name("SIZE");
  tolerances.add_to(command);
  command.add_flag("!--no-cache", made.cache, "Neither use nor keep earlier builds of ops");
  command.add_option("script", made.command, "A Python script, then its own arguments")
      ->required()
      ->type_name("SCRIPT [ARG]...");
}

WatchJob WatchFlags::job(const ReportFlags& report) && {
  if (kernels != made.lockstep.empty())
    throw Error("expected either --kernels or --lockstep SPEC, before the script");
  WatchOptions& options = made.options;
  options.on_mismatch = parse_on_mismatch(on_mismatch, "--on-mismatch");
  options.out = report.out;
  options.ci = report.ci;
  options.recorder.tolerances = tolerances.parse();
  options.recorder.filter.once = parse_once(once, "--once");
  options.recorder.max_dump_bytes = parse_bytes(max_dump_bytes, "--max-dump-bytes", 0);
  made.target_flows = flow == "target";
  made.diverts_output = report.json;
  return std::move(made);
}

void DiffFlags::add_to(CLI::App& command) {
  add_path(command, "expected", made.expected, "A file or a folder of tensors")->required();
  add_path(command, "actual", made.actual, "Another, to hold against it")->required();
  add_path(command, "--model", made.model,
           "The ONNX model, to name the first node that goes wrong");
  raw.add_to(command);
  tolerances.add_to(command);
}

DiffJob DiffFlags::job(const ReportFlags& report) && {
  made.reading = raw.parse();
  made.tolerances = tolerances.parse();
  made.out = report.out;
  made.ci = report.ci;
  return std::move(made);
}

} // namespace culpa
