#include <algorithm>

#include "culpa/commands/model_run.h"
#include "culpa/diff/diff.h"
#include "culpa/finding/verdict.h"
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

void save(const Job& job, const std::vector<Sample>& outputs) {
  const auto place = [&](const fs::path& path) {
    return staged(path, job.options.out, job.options.staging);
  };
  if (!job.save_inputs.empty())
    write_samples(place(job.save_inputs), Role::Inputs, job.samples);
  if (!job.save_outputs.empty())
    write_samples(place(job.save_outputs), Role::Outputs, outputs);
}

/// The outputs of the unchanged model. Throws `Fault`.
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

/// Takes the values that are not outputs out of `sample`.
Sample take_inner(Sample& sample, const Graph& graph) {
  const std::vector<std::optional<ValueId>> ids = identify(sample, graph);
  Sample inner, rest;
  for (size_t k = 0; k < sample.size(); ++k)
    (ids[k] && !graph.value(*ids[k]).is_output ? inner : rest).push_back(sample[k]);
  sample = std::move(rest);
  return inner;
}

} // namespace

void check_saves(const Job& job, const std::vector<fs::path>& in_use) {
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

void save_reference(ModelRun& run) {
  Job& job = run.job;
  if (job.save_inputs.empty() && job.save_outputs.empty())
    return;
  const LoadedModel::Part& part = run.model.only_part(kNeedsOneGraph);
  const Model& model = *part.model;
  const Graph& graph = model.graph();
  ReferenceRun ran = run_reference(run.context(), model, run.samples_for(part));
  job.samples = std::move(ran.samples);
  std::vector<ValueId> wanted = graph.outputs();
  if (job.saves_all_values)
    append(wanted, live_results(graph, graph.all_nodes()));
  std::vector<Sample> outputs;
  for (const Sample& sample : job.samples) {
    try {
      outputs.push_back(named(
          graph, outputs.empty() ? *ran.first : *ran.reference->capture(model, sample), wanted));
    } catch (const Fault& fault) {
      throw Error("the reference cannot run sample {}: {}", outputs.size() + 1, fault.message);
    }
  }
  save(job, outputs);
  append(run.notes, ran.notes);
}

Report check_against_saved(ModelRun& run) {
  Job& job = run.job;
  const LoadedModel::Part& part = run.model.only_part(kNeedsOneGraph);
  const Model& model = *part.model;
  const Graph& graph = model.graph();
  job.samples = run.samples_for(part);
  if (job.samples.empty() && !graph.inputs().empty())
    throw Error("--load-outputs needs the inputs that gave them; expected --inputs too");
  const std::vector<Sample> inputs = job.samples.empty() ? std::vector<Sample>(1) : job.samples;
  Evaluator target({run.workers.open(job.options.target, model.format()), Runner::Role::Target,
                    job.options.target_limits()});
  if (target.backend()->info().judges)
    throw Error("a check gives no values to compare; expected --target with --load-outputs");

  Report report{.diff = DiffRecord()};
  try {
    std::vector<Sample> actual;
    actual.reserve(inputs.size());
    for (const Sample& sample : inputs)
      actual.push_back(run_untouched(model, target, sample));
    const ReadOptions reading = typed_like(job.reading, actual.front(), &graph);
    std::vector<Sample> expected = read_samples(job.expected, Role::Outputs, reading);
    require_as_many(actual.size(), expected.size(), job.expected);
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
    report.has_unexplained_failure = report.has_enough_evidence = true;
    report.verdict = verdict_of(report);
  }
  if (report.verdict == Verdict::Fail)
    report.notes.emplace_back("A search and a reproducer need a reference that can run here.");
  report.target = record(target.backend()->info());
  report.reference = {job.expected.string()};
  report.compiles = report.total_compiles = target.compiles();
  return report;
}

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

void require_as_many(size_t actual, size_t expected, const fs::path& path) {
  if (actual != expected)
    throw Error("{} holds {}, and the other side {}; expected as many of each", path.string(),
                counted(expected, "sample"), actual);
}

} // namespace culpa
