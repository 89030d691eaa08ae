#include "culpa/diff/diff.h"

#include "culpa/commands/model_run.h"

namespace culpa {
namespace {

bool is_bare(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".bin" || extension == ".raw";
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

} // namespace

Report run_diff(const Job& job, const Host& host) {
  std::vector<fs::path> in_use = {job.expected, job.actual, job.model};
  std::erase(in_use, fs::path());
  return run_and_report(job.options.out, job.ci, in_use, [&](const fs::path&) {
    std::shared_ptr<const Model> model;
    if (!job.model.empty())
      model = host.frontends.for_model(job.model).load({job.model}).only_part(kNeedsOneGraph).model;
    const Graph* graph = model ? &model->graph() : nullptr;
    ReadOptions reading = job.reading;
    reading.python = host.python;
    std::vector<Sample> expected, actual;
    if (is_bare(job.expected))
      std::tie(actual, expected) = read_both(job.actual, job.expected, reading, graph);
    else
      std::tie(expected, actual) = read_both(job.expected, job.actual, reading, graph);
    require_as_many(actual.size(), expected.size(), job.expected);
    Report report = diff(actual, expected, graph, job.options.tolerances);
    report.model = model ? job.model : job.actual.string();
    report.target = {job.actual.string()};
    report.reference = {job.expected.string()};
    return report;
  });
}

} // namespace culpa
