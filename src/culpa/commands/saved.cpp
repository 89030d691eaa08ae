#include "culpa/commands/saved.h"

#include <algorithm>

#include "culpa/diff/diff.h"
#include "culpa/frontends/onnx/onnx.h"
#include "culpa/hunt/reference_run.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

Sample named(const Graph& graph, const Values& values, const std::vector<ValueId>& ids) {
  Sample sample;
  std::set<ValueId> seen;
  for (const ValueId id : ids)
    if (values.find(id) && seen.insert(id).second)
      sample.push_back({graph.value(id).name, values.at(id)});
  return sample;
}

void save(const HuntJob& job, const std::vector<Sample>& outputs) {
  const auto place = [&](const fs::path& path) {
    return staged(path, job.options.out, job.options.staging);
  };
  if (!job.save_inputs.empty())
    write_samples(place(job.save_inputs), Role::Inputs, job.samples);
  if (!job.save_outputs.empty())
    write_samples(place(job.save_outputs), Role::Outputs, outputs);
}

/// Lets a file of bare data take its type from the tensor that it is to be compared with.
ReadOptions typed_like(ReadOptions options, Sample other, const Graph* graph) {
  Strings names;
  for (const NamedTensor& each : in_terms_of(graph, other))
    names.push_back(each.name);
  options.fallback = [=, other = std::move(other)](const std::string& name) {
    const std::vector<std::optional<size_t>> matches =
        match_names(in_terms_of(graph, {{name, {}}}), names);
    const size_t k = std::ranges::find(matches, std::optional<size_t>(0)) - matches.begin();
    return k < other.size() ? TensorHint{other[k].tensor.dtype(), other[k].tensor.shape()}
                            : TensorHint{};
  };
  return options;
}

/// Gives the samples of `first`, and those of `second`, which may take their types from them.
std::pair<std::vector<Sample>, std::vector<Sample>> read_both(const fs::path& first,
                                                              const fs::path& second,
                                                              const ReadOptions& options,
                                                              const Graph* graph) {
  std::vector<Sample> typed = read_samples(first, Role::Outputs, options);
  const ReadOptions like = typed.empty() ? options : typed_like(options, typed.front(), graph);
  return {std::move(typed), read_samples(second, Role::Outputs, like)};
}

bool is_bare(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".bin" || extension == ".raw";
}

void require_as_many(size_t actual, size_t expected, const fs::path& path) {
  if (actual != expected)
    throw Error("{} holds {}, and the other side {}; expected as many of each", path.string(),
                counted(expected, "sample"), actual);
}

/// The model's outputs as it stands. Throws `Fault`.
Sample run_untouched(const Model& model, Evaluator& target, const Sample& inputs) {
  const Graph& graph = model.graph();
  const auto values = std::make_shared<Values>(edge_of(model, inputs));
  const Cut whole = untouched(graph, values);
  const Results results = target.compile(model, {&whole, 1})->run(whole.feeds());
  for (size_t k = 0; k < std::min(results.size(), whole.outputs.size()); ++k)
    if (results[k])
      values->set(whole.outputs[k], *results[k]);
  return named(graph, *values, whole.outputs);
}

/// Takes the values that are no outputs out of `sample`.
Sample take_inner(Sample& sample, const Graph& graph) {
  const std::vector<std::optional<ValueId>> ids = identify(sample, graph);
  Sample inner, rest;
  for (size_t k = 0; k < sample.size(); ++k)
    (ids[k] && !graph.value(*ids[k]).is_output ? inner : rest).push_back(sample[k]);
  sample = std::move(rest);
  return inner;
}

} // namespace

void check_saves(const HuntJob& job, const std::vector<fs::path>& in_use) {
  const size_t samples =
      std::max({job.options.inputs.iterations, job.input_files.size(), job.samples.size()});
  for (const auto& [path, flag] : {std::pair(&job.save_inputs, "--save-inputs"),
                                   std::pair(&job.save_outputs, "--save-outputs")})
    if (!path->empty()) {
      refuse_to_replace(*path, flag, in_use);
      check_writable(staged(*path, job.options.out, job.options.staging), samples);
    }
  if (!job.save_inputs.empty() && job.save_inputs == job.save_outputs)
    throw Error("--save-inputs and --save-outputs name one file; expected two");
}

Strings save_reference(HuntJob& job, const Model& model, HuntContext& context) {
  const Graph& graph = model.graph();
  ReferenceRun baseline = run_reference(context, model, job.samples);
  job.samples = std::move(baseline.samples);
  std::vector<ValueId> wanted = graph.outputs();
  if (job.saves_all_values)
    append(wanted, live_results(graph, graph.all_nodes()));
  std::vector<Sample> outputs;
  for (const Sample& sample : job.samples) {
    try {
      outputs.push_back(named(
          graph, outputs.empty() ? *baseline.first : *baseline.reference->capture(model, sample),
          wanted));
    } catch (const Fault& fault) {
      throw Error("the reference cannot run sample {}: {}", outputs.size() + 1, fault.message);
    }
  }
  save(job, outputs);
  return baseline.notes;
}

Report check_against_saved(const HuntJob& job, const Model& model, const Host& host,
                           HuntContext& context) {
  const Graph& graph = model.graph();
  if (job.samples.empty() && !graph.inputs().empty())
    throw Error("--load-outputs needs the inputs that gave them; expected --inputs too");
  const std::vector<Sample> inputs = job.samples.empty() ? std::vector<Sample>(1) : job.samples;
  Evaluator target({context.backends.open(job.options.target, model.format()), Runner::Role::Target,
                    job.options.target_limits()});
  if (target.backend()->info().judges)
    throw Error("a check gives no values to compare; expected --target with --load-outputs");

  Report report{.verdict = Verdict::Fail, .diff = DiffRecord()};
  try {
    std::vector<Sample> actual;
    actual.reserve(inputs.size());
    for (const Sample& sample : inputs)
      actual.push_back(run_untouched(model, target, sample));
    ReadOptions reading = typed_like(job.reading, actual.front(), &graph);
    reading.python = host.python;
    std::vector<Sample> expected = read_samples(job.load_outputs, Role::Outputs, reading);
    require_as_many(actual.size(), expected.size(), job.load_outputs);
    save(job, actual);

    // Exposing a value changes how the target compiles, so that waits until the outputs are wrong.
    std::vector<Sample> inner;
    inner.reserve(expected.size());
    for (Sample& sample : expected)
      inner.push_back(take_inner(sample, graph));
    report = diff(actual, expected, &graph, job.options.tolerances);
    if (report.verdict == Verdict::Fail && !inner.front().empty()) {
      for (size_t k = 0; k < inputs.size(); ++k) {
        std::vector<ValueId> ids;
        for (const std::optional<ValueId> id : identify(inner[k], graph))
          if (id)
            ids.push_back(*id);
        append(actual[k], named(graph, *target.capture(model, inputs[k]), ids));
        append(expected[k], inner[k]);
      }
      report = diff(actual, expected, &graph, job.options.tolerances);
    }
  } catch (const Fault& fault) {
    report.failure = fault.message;
  }
  if (report.verdict == Verdict::Fail)
    report.notes.emplace_back("A search and a reproducer need a reference that can run here.");
  report.target = record(target.backend()->info());
  report.reference = {job.load_outputs.string()};
  report.compiles = report.total_compiles = target.compiles();
  return report;
}

Report run_diff(const DiffJob& job, const Host& host) {
  std::vector<fs::path> in_use = {job.expected, job.actual};
  if (!job.model.empty())
    in_use.push_back(job.model);
  return run_and_report(job.out, job.ci, in_use, [&](const fs::path&) {
    const std::shared_ptr<const Model> model =
        job.model.empty() ? nullptr : onnx::read_model(job.model);
    ReadOptions reading = job.reading;
    reading.python = host.python;
    const Graph* graph = model ? &model->graph() : nullptr;
    std::vector<Sample> expected, actual;
    if (is_bare(job.expected))
      std::tie(actual, expected) = read_both(job.actual, job.expected, reading, graph);
    else
      std::tie(expected, actual) = read_both(job.expected, job.actual, reading, graph);
    require_as_many(actual.size(), expected.size(), job.expected);
    Report report = diff(actual, expected, graph, job.tolerances);
    report.model = (model ? job.model : job.actual).string();
    report.target = {job.actual.string()};
    report.reference = {job.expected.string()};
    return report;
  });
}

} // namespace culpa
