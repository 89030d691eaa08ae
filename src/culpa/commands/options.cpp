#include "culpa/commands/options.h"

#include <algorithm>
#include <set>

#include "culpa/commands/settings.h"
#include "culpa/support/error.h"
#include "culpa/support/hash.h"

namespace culpa {
namespace {

constexpr uint64_t kMostRepeats = 100'000;
constexpr uint64_t kMostJobs = 1024;

OptionParser switch_on(bool& field) {
  return {Arity::None, "", [&field](const Strings&, std::string_view) { field = true; }};
}

/// Stores what `parse` makes of the one value.
template <typename Field, typename Parse>
OptionParser one(Field& field, std::string_view placeholder, Parse parse, std::string shown = "") {
  return {Arity::One, placeholder,
          [&field, parse](const Strings& values, std::string_view flag) {
            field = parse(values.front(), flag);
          },
          std::move(shown)};
}

/// Stores what `parse` makes of all the values.
template <typename Field, typename Parse>
OptionParser many(Field& field, Arity arity, std::string_view placeholder, Parse parse) {
  return {arity, placeholder, [&field, parse](const Strings& values, std::string_view flag) {
            field = parse(values, flag);
          }};
}

template <typename Field>
OptionParser verbatim(Field& field, std::string_view placeholder) {
  return one(field, placeholder, [](const std::string& value, std::string_view) { return value; });
}

template <typename T>
OptionParser verbatim(std::vector<T>& field, Arity arity, std::string_view placeholder) {
  return many(field, arity, placeholder, [](const Strings& values, std::string_view) {
    return std::vector<T>(values.begin(), values.end());
  });
}

template <typename Field>
OptionParser whole_number(Field& field, uint64_t least, uint64_t most = UINT64_MAX) {
  const auto parse = [=](std::string_view value, std::string_view flag) {
    return parse_count(value, flag, least, most);
  };
  return one(field, "N", parse, field < least ? "" : std::to_string(field));
}

OptionParser byte_count(size_t& field, size_t least) {
  const auto parse = [=](std::string_view value, std::string_view flag) {
    return parse_bytes(value, flag, least);
  };
  return one(field, "SIZE", parse, field == 0 ? "" : fmt::format("{}M", field >> 20));
}

template <typename Field>
OptionParser backend_spec(Field& field) {
  return one(field, "SPEC",
             [](std::string_view value, std::string_view) { return Spec::parse(value); });
}

/// `names` is as in "eager|target", in the order of the field's values.
template <typename Field>
OptionParser choice(Field& field, std::string_view names) {
  const auto parse = [=](std::string_view value, std::string_view flag) {
    return static_cast<Field>(parse_choice(value, split(names, '|'), flag));
  };
  return one(field, names, parse, split(names, '|').at(static_cast<size_t>(field)));
}

OptionParser compare_against(Job& job, Job::Against against) {
  return {Arity::One, "FILE", [&job, against](const Strings& values, std::string_view) {
            job.against = against;
            job.expected = values.front();
          }};
}

/// The rows are parsed, and listed in the help, in this order.
std::vector<Option> option_table(Job& job) {
  using enum Command;
  HuntOptions& hunt = job.options;
  WatchOptions& watch = job.watch.options;
  Filter::Rules& filter = watch.recorder.filter;
  const std::vector<Command> on_models = {Hunt, Check};
  const std::vector<Command> reporting = {Hunt, Check, Watch, Diff, Replay};
  const std::vector<std::string_view> given_inputs = {"--inputs", "--data-loader-script"};
  const Option::Traits changes_probes{.changes_probes = true};

  // clang-format off
  return {
    {"model", "FILE.onnx, FILE.tflite, FILE.pt2, FILE.py:FUNCTION, a folder of models, or a SCRIPT.py that "
              "calls torch.compile", {Hunt}, verbatim(job.model, "MODEL")},
    {"model", "FILE.onnx, FILE.tflite, FILE.pt2, FILE.py:FUNCTION, or a folder of models", {Check},
     verbatim(job.model, "MODEL")},
    {kScriptArguments, "A script's arguments come after --", {Hunt},
     verbatim(job.script.arguments, Arity::Several, "ARG")},
    {"expected", "A file or a folder of tensors", {Diff}, verbatim(job.expected, "FILE")},
    {"actual", "Another, to compare with it", {Diff}, verbatim(job.actual, "FILE")},
    {"folder", "A culprit's folder", {Replay}, verbatim(job.reproducer, "DIR")},
    {"script", "A Python script, then its own arguments", {Watch},
     verbatim(job.watch.command, Arity::Program, "SCRIPT [ARG]")},

    // The two sides.
    {"--target", "The back end to test", {Hunt, Check, FindCulprits}, backend_spec(hunt.target),
     changes_probes},
    {"--target", "A back end other than the one it was found on", {Replay},
     backend_spec(hunt.target)},
    {"--check", "In place of --target, a command that exits with 0 for good, 125 for skip, and "
                "otherwise bad. It must come last", on_models,
     many(hunt.target, Arity::Program, "CMD",
          [](const Strings& words, std::string_view) { return check_spec(words); }),
     changes_probes},
    {"--fail-regex", "The check is bad only if its output matches", on_models,
     one(hunt.target, "REGEX", [&hunt](const std::string& regex, std::string_view) {
       return hunt.target.with({{"fail_regex", regex}});
     }), {.changes_probes = true, .needs = "--check"}},
    {"--reference", "The back end to trust [onnxruntime:opt=none, or eager]", on_models,
     backend_spec(hunt.reference), changes_probes},
    {"--load-outputs", "Saved outputs, in place of a reference", on_models,
     compare_against(job, Job::Against::SavedOutputs),
     {.excludes = {"--reference", "--all-values"}}},
    {"--reference-model", "The model that MODEL was ported, exported or converted from", on_models,
     compare_against(job, Job::Against::ReferenceModel),
     {.excludes = {"--load-outputs", "--check", "--backward"}}},
    {"--model", "The model, to name the first node that goes wrong", {Diff},
     verbatim(job.model, "FILE")},
    {"--kernels", "Check each kernel that Inductor launches", {Watch}, {Arity::None}},
    {"--lockstep", "Run each PyTorch op on this back end too", {Watch},
     verbatim(job.watch.lockstep, "SPEC")},

    // Inputs.
    {"--inputs", "A file or a folder of tensors; repeat it for more samples", on_models,
     verbatim(job.input_files, Arity::Several, "FILE"), {.alias = "--load-inputs"}},
    {"--data-loader-script", "A script whose load_data yields samples, as in Polygraphy", on_models,
     verbatim(job.data_loader, "FILE[:FUNCTION]")},
    {"--shape", "The shape of a .bin or .raw file", {Hunt, Check, Diff},
     {Arity::Repeated, "[NAME:]1x3x8",
      std::bind_front(parse_raw_shapes, std::ref(job.reading.given))}},
    {"--dtype", "The format of a .bin or .raw file", {Hunt, Check, Diff},
     {Arity::Repeated, "[NAME:]float32",
      std::bind_front(parse_raw_dtypes, std::ref(job.reading.given))}},
    {"--input-shapes", "Shapes of the inputs to make", on_models,
     many(hunt.inputs.shapes, Arity::Several, "NAME:[1,3,8]", parse_shapes),
     {.excludes = given_inputs}},
    {"--val-range", "Range of the values to make", on_models,
     many(hunt.inputs.ranges, Arity::Several, "[NAME:][0,1]", parse_ranges),
     {.excludes = given_inputs}},
    {"--seed", "Seed of the inputs to make", on_models, whole_number(hunt.inputs.seed, 0),
     {.excludes = given_inputs}},
    {"--iterations", "How many samples to make", on_models,
     whole_number(hunt.inputs.iterations, 1, kMostRepeats),
     {.alias = "--iters", .excludes = given_inputs}},

    // What is checked, and how strictly.
    {"--backward", "Check gradients too, on inductor", on_models, switch_on(job.backward)},
    {"--rtol", "Relative tolerance, in place of culpa's own", {Hunt, Check, Watch, Diff},
     many(hunt.tolerances.rtol, Arity::Repeated, "[DTYPE:]X", parse_tolerance), changes_probes},
    {"--atol", "Absolute tolerance, in place of culpa's own", {Hunt, Check, Watch, Diff},
     many(hunt.tolerances.atol, Arity::Repeated, "[DTYPE:]X", parse_tolerance), changes_probes},
    {"--attempts",
     "How many fresh processes a model that passes is tried in [2, or 8 for your own command]",
     on_models, whole_number(hunt.attempts, 1, kMostRepeats), changes_probes},
    {"--calls", "End a script after so many compiled calls", {Hunt},
     whole_number(job.script.most_calls, 1)},
    {"--depth", "How far the target is taken", {FindCulprits},
     choice(hunt.depth, "compile|run|compare"), changes_probes},
    {"--max-granularity", "The most nodes to try as one subgraph", {FindCulprits},
     whole_number(hunt.largest_piece, 1)},
    {"--flow", "In lockstep, whose results the script goes on with", {Watch},
     choice(job.watch.target_flows, "eager|target")},
    {"--on-mismatch", "What to do when a call is wrong", {Watch},
     choice(watch.on_mismatch, "warn|raise|fallback")},
    {"--only", "Check only names that hold or match this", {Watch},
     verbatim(filter.only, Arity::Repeated, "NAME")},
    {"--skip", "Check no name that holds or matches this", {Watch},
     verbatim(filter.skip, Arity::Repeated, "NAME")},
    {"--skip-first", "Leave the first calls unchecked", {Watch},
     whole_number(filter.skip_first, 0)},
    {"--once", "Check each name, or each signature, once", {Watch},
     one(filter.once, "name|signature", parse_once)},
    {"--every", "Check one in so many of each name's calls", {Watch},
     whole_number(filter.every, 1)},

    // Resources.
    {"--timeout", "Seconds for one compile or run on the target", on_models,
     one(hunt.timeout, "SECONDS", parse_seconds), changes_probes},
    {"--max-memory", "Memory for the target, as in 4G", on_models,
     byte_count(hunt.max_memory, size_t{1} << 20), changes_probes},
    {"--max-recording", "Disk space for the values of a script's calls", {Hunt},
     byte_count(job.script.most_recorded_bytes, size_t{1} << 20)},
    {"--max-seconds", "Stop then, and report what is known", on_models,
     one(job.max_seconds, "SECONDS", parse_seconds)},
    {"--jobs", "How many compiles may run at once", on_models,
     whole_number(hunt.jobs, 1, kMostJobs), {.alias = "-j"}},
    {"--cluster", "Run the back ends on this Ray cluster", on_models,
     verbatim(job.cluster, "ADDRESS"), changes_probes},
    {"--no-cache", "Neither use nor keep what earlier runs computed", {Hunt, Check, Watch},
     switch_on(job.no_cache)},

    // Results.
    {"--out", "A folder for the report and the reproducers", reporting, verbatim(hunt.out, "DIR")},
    {"--json", "Print JSON", {Hunt, Check, Watch, Diff, Replay, Command::Backends},
     switch_on(job.json)},
    {"--verbose", "Print every row and whole messages, not only what fails", reporting,
     switch_on(job.is_verbose)},
    {"--junit", "Write the report as JUnit XML too", reporting, verbatim(job.ci.junit, "FILE")},
    {"--baseline", "Fail only on what this report.json does not have", reporting,
     verbatim(job.ci.baseline, "FILE")},
    {"--anonymize", "Keep weights, inputs and names out of reproducers", on_models,
     switch_on(hunt.anonymize)},
    {"--max-dump-bytes", "The size of all dumps together", {Watch},
     byte_count(watch.recorder.max_dump_bytes, 0)},
    {"--save-inputs", "Save the inputs: .npz, .safetensors or .json", on_models,
     verbatim(job.save_inputs, "FILE")},
    {"--save-outputs", "Save the reference's outputs likewise", on_models,
     verbatim(job.save_outputs, "FILE")},
    {"--all-values", "Save every node's result with them", on_models,
     switch_on(job.saves_all_values), {.needs = "--save-outputs"}},
  };
  // clang-format on
}

void check_combination(const Option& option, const Arguments& arguments) {
  if (!option.traits.needs.empty() && !arguments.contains(option.traits.needs))
    throw Error("{} has no effect alone; expected {} too", option.name, option.traits.needs);
  for (const std::string_view other : option.traits.excludes)
    if (arguments.contains(other))
      throw Error("{} excludes {}; expected only one of them", option.name, other);
}

/// Each of these commands must be told in exactly one way what to test. Two models need no target,
/// since each can run on its default reference.
void require_target(Command command, const Arguments& arguments) {
  if (command == Command::Watch &&
      arguments.contains("--kernels") == arguments.contains("--lockstep"))
    throw Error("expected either --kernels or --lockstep SPEC, before the script");
  if ((command == Command::Hunt || command == Command::Check) &&
      !arguments.contains("--reference-model") &&
      arguments.contains("--target") == arguments.contains("--check"))
    throw Error("expected either --target SPEC or --check CMD, as in --target onnxruntime");
}

/// A script brings its own inputs and its own reference, so it takes few of a hunt's options.
void check_for_script(const Arguments& arguments, bool is_script) {
  const std::set<std::string_view> for_scripts = {kScriptArguments, "--calls", "--max-recording"};
  const std::set<std::string_view> for_both = {
      "model",     "--target",     "--backward",    "--rtol",     "--atol",
      "--timeout", "--max-memory", "--max-seconds", "--no-cache", "--out",
      "--json",    "--junit",      "--baseline",    "--verbose"};
  for (const auto& [name, values] : arguments) {
    if (for_both.contains(name) || for_scripts.contains(name) == is_script)
      continue;
    if (is_script)
      throw Error("{} is not for a script; expected a model, such as FILE.py:FUNCTION", name);
    throw Error("{} is only for a script; expected one, as in culpa hunt train.py",
                name == kScriptArguments ? "what follows --" : name);
  }
}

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
    for (const std::string_view flag : {option.name, option.traits.alias}) {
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

std::vector<Option> options_of(Job& job) {
  std::vector<Option> options = option_table(job);
  std::erase_if(options, [&](const Option& option) {
    return std::ranges::count(option.commands, job.command) == 0;
  });
  return options;
}

Job make_job(Command command, Arguments arguments) {
  // An unset shell variable, as in --out "$OUT", leaves the option at its default.
  std::erase_if(arguments, [](const auto& argument) {
    return argument.first.starts_with('-') && argument.second == Strings{""};
  });
  if (command == Command::Hunt) {
    const auto model = arguments.find("model");
    const bool is_script = model != arguments.end() && script::names_a_script(join(model->second));
    check_for_script(arguments, is_script);
    if (is_script)
      arguments.try_emplace("--target", Strings{"inductor"});
  }

  Job job{.command = command};
  Hash key;
  for (const Option& option : options_of(job)) {
    const auto given = arguments.find(option.name);
    if (given == arguments.end())
      continue;
    const Strings& values = given->second;
    check_combination(option, arguments);
    if (option.parser.arity == Arity::One && values.size() != 1)
      throw Error("{} has {}; expected one", option.name, counted(values.size(), "value"));
    if (option.parser.parse)
      option.parser.parse(values, option.name);
    if (option.traits.changes_probes)
      key.add(option.name).add(join(values, "\n"));
  }
  require_target(command, arguments);
  job.options.cache_key = key.hex();
  return job;
}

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
