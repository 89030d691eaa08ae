#include <algorithm>

#include "culpa/commands/model_run.h"
#include "culpa/files/names.h"
#include "culpa/hunt/inputs.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// A sample, and what messages call it.
struct Given {
  Sample sample;
  std::string origin;
};

Strings input_names(const Graph& graph) {
  Strings names;
  for (const Input& input : graph.inputs())
    names.push_back(graph.value(input.value).name);
  return names;
}

/// The position of the input that a tensor of this name is likely to become.
std::optional<size_t> likely_input(const Strings& inputs, const std::string& name) {
  if (inputs.size() == 1)
    return 0;
  if (const std::optional<size_t> match = match_spellings(inputs, {name}).front())
    return match;
  const std::optional<size_t> position = position_named(name);
  return position < inputs.size() ? position : std::nullopt;
}

/// The type of a file of bare data: what the user gave for its input, else what the model declares.
TensorHint hint_from_model(const Graph& graph, const ReadOptions& options,
                           const std::string& name) {
  const Strings inputs = input_names(graph);
  const std::optional<size_t> position = likely_input(inputs, name);
  if (!position)
    return {};
  const Input& input = graph.inputs()[*position];
  const auto given = options.given.find(inputs[*position]);
  TensorHint hint = given == options.given.end() ? TensorHint() : given->second;
  hint.dtype = hint.dtype.value_or(input.dtype);
  if (!hint.shape && input.shape) {
    Shape& shape = hint.shape.emplace();
    for (const Dimension& axis : *input.shape)
      shape.push_back(axis.size);
  }
  return hint;
}

void rename(Sample& sample, const Matches& matches, const Strings& inputs) {
  for (size_t k = 0; k < inputs.size(); ++k)
    if (matches[k])
      sample[*matches[k]].name = inputs[k];
}

/// Renames tensors that a file name or a tool has named. A name that the user wrote must be an
/// input's.
void adopt_only_input(Sample& sample, const fs::path& path, const Strings& inputs) {
  const std::string extension = lower_case(path.extension().string());
  const bool is_named_by_file =
      sample.size() == 1 && sample.front().name == path.stem() && extension != ".npz";
  if (is_named_by_file && inputs.size() != 1)
    throw Error("{} holds one array, but the model has {}; expected an .npz file or a folder with "
                "an array for each",
                path.string(), counted(inputs.size(), "input"));
  if (is_named_by_file || extension == ".pb" || fs::is_directory(path))
    rename(sample, match_names(sample, inputs), inputs);
}

/// Splits FILE or FILE:FUNCTION, where the file's own name may hold a colon.
std::pair<fs::path, std::string> split_loader(const std::string& loader) {
  const size_t colon = loader.rfind(':');
  std::error_code ignored;
  if (colon == std::string::npos || fs::exists(loader, ignored))
    return {loader, "load_data"};
  return {loader.substr(0, colon), loader.substr(colon + 1)};
}

std::vector<Given> gather_samples(const Job& job, const Graph& graph) {
  ReadOptions options = job.reading;
  options.fallback = [&](const std::string& name) {
    return hint_from_model(graph, job.reading, name);
  };

  const Strings inputs = input_names(graph);
  std::vector<Given> all;
  const auto add = [&](std::vector<Sample> samples, const std::string& origin) {
    for (Sample& sample : samples) {
      rename(sample, match_spellings_or_positions(names_in(sample), inputs), inputs);
      all.push_back({std::move(sample), origin});
    }
  };
  add(job.samples, "`inputs`");
  for (const fs::path& path : job.input_files) {
    std::vector<Sample> samples = read_samples(path, Role::Inputs, options);
    for (Sample& sample : samples)
      adopt_only_input(sample, path, inputs);
    add(std::move(samples), path.string());
  }
  if (!job.data_loader.empty()) {
    const auto [script, function] = split_loader(job.data_loader);
    add(run_data_loader(script, function, options), job.data_loader);
  }
  return all;
}

/// Whatever cannot be cast is left for `check_sample` to refuse.
void cast_to_inputs(Given& given, const Graph& graph, Strings& notes) {
  for (const Input& input : graph.inputs()) {
    const std::string& name = graph.value(input.value).name;
    const auto found = std::ranges::find(given.sample, name, &NamedTensor::name);
    if (found == given.sample.end() || found->tensor.dtype() == input.dtype)
      continue;
    std::optional<Tensor> cast = recast(found->tensor, input.dtype);
    if (!cast)
      continue;
    std::string note =
        fmt::format("The input '{}' from {} was cast from {} to {}.", name, given.origin,
                    name_of(found->tensor.dtype()), name_of(input.dtype));
    if (std::ranges::find(notes, note) == notes.end())
      notes.push_back(std::move(note));
    found->tensor = std::move(*cast);
  }
}

std::vector<Sample> samples_that_fit(LoadedModel& loaded, const Job& job, Strings& notes) {
  std::shared_ptr<const Model>& model =
      loaded.only_part("inputs cannot be given by name; expected none").model;
  std::vector<Given> all = gather_samples(job, model->graph());
  if (const Sample& first = all.front().sample;
      loaded.with_inputs && first.size() > model->graph().inputs().size())
    model = loaded.with_inputs(names_in(first));

  std::vector<Sample> samples;
  for (Given& given : all) {
    cast_to_inputs(given, model->graph(), notes);
    check_sample(model->graph(), given.sample, given.origin);
    samples.push_back(std::move(given.sample));
  }
  return samples;
}

} // namespace

void load_samples(ModelRun& run) {
  Job& job = run.job;
  if (job.samples.empty() && job.input_files.empty() && job.data_loader.empty())
    return;
  try {
    job.samples = samples_that_fit(run.model, job, run.notes);
  } catch (const Error&) {
    if (!run.trial)
      throw;
    job.samples = samples_that_fit(*run.trial, job, run.notes);
    run.do_samples_fit_trial = true;
  }
}

} // namespace culpa
