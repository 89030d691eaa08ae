#include <algorithm>

#include "culpa/commands/model_run.h"
#include "culpa/finding/verdict.h"
#include "culpa/finding/wording.h"
#include "culpa/report/output_folder.h"
#include "culpa/support/error.h"
#include "culpa/support/parallel.h"

namespace culpa {
namespace {

std::vector<fs::path> models_under(const Job& job, const Frontends& frontends) {
  Strings extensions;
  for (const Frontend& frontend : frontends.all())
    if (!frontend.extension.empty())
      extensions.push_back(frontend.extension);
  std::vector<fs::path> models;
  for (auto entry = fs::recursive_directory_iterator(job.model); entry != fs::end(entry); ++entry)
    // An output folder holds an earlier run's reproducers.
    if (entry->path().filename().string().starts_with('.') || is_output_folder(entry->path()))
      entry.disable_recursion_pending();
    else if (std::ranges::count(extensions, lower_case(entry->path().extension().string())) > 0)
      models.push_back(entry->path());
  if (models.empty())
    throw Error("the folder {} holds no {} file; expected at least one", job.model,
                join(extensions, " or "));
  std::ranges::sort(models);
  return models;
}

/// The inputs that lie beside a model, if any do.
std::vector<fs::path> inputs_of(const fs::path& model) {
  const fs::path folder = model.parent_path();
  if (const fs::path own = fs::path(model).replace_extension(".npz"); fs::exists(own))
    return {own};
  if (fs::exists(folder / "test_data_set_0"))
    return {folder};
  return fs::exists(folder / "inputs.npz") ? std::vector{folder / "inputs.npz"}
                                           : std::vector<fs::path>();
}

/// What the same bug has in common in two models.
std::string group_key(const Finding& finding) {
  Strings parts = finding.passes;
  if (finding.kind != Kind::Precision)
    for (const NodeRecord& node : finding.nodes)
      parts.push_back(node.op);
  std::ranges::sort(parts);
  return fmt::format("{} {} {}", name_of(finding.kind), name_of(finding.blame), join(parts));
}

std::string subfolder(size_t index) { return fmt::format("model-{}", index + 1); }

Job job_for(Job job, const std::string& name, size_t index) {
  const fs::path model = fs::path(job.model) / name;
  job.name = name;
  job.model = model.string();
  if (job.input_files.empty() && job.data_loader.empty())
    job.input_files = inputs_of(model);
  if (job.options.jobs > 1) // They are spent on models.
    job.options.jobs = 1;
  if (!job.options.out.empty()) {
    job.options.out /= subfolder(index);
    fs::create_directory(job.options.staging /= subfolder(index));
  }
  return job;
}

/// What the folder's report keeps of one model's: its findings under the model's name, but neither
/// its rows nor how it failed as a whole.
Report as_part_of_folder(Report part, size_t index) {
  const std::string& name = part.model;
  part.models = {{name, part.verdict, headline(part), part.healed}};
  for (Finding& culprit : part.culprits) {
    culprit.model = name;
    if (!culprit.reproducer.empty())
      culprit.reproducer = subfolder(index) + "/" + culprit.reproducer;
    if (part.workaround)
      culprit.notes.push_back("A workaround: " + part.workaround->summary);
  }
  for (Finding& suspect : part.suspects)
    suspect.model = name;
  for (Unchecked& each : part.unchecked)
    each.name = each.name.empty() ? name : fmt::format("{}: {}", name, each.name);
  part.notes.clear();
  if (part.verdict != Verdict::Pass && part.culprits.empty())
    part.notes.push_back(part.models.front().summary);
  part.rows = {};
  part.failure.clear();
  part.mismatch.reset();
  part.workaround.reset();
  return part;
}

/// The report on a model that could not be done. It has no evidence, so the folder cannot pass.
Report not_done(const std::string& name, const std::string& error) {
  return {.unchecked = {{name, shorten(split(error, '\n').front(), 300)}},
          .models = {{name, std::nullopt, error}}};
}

} // namespace

Report run_on_folder(const Job& job, const Frontends& frontends, Progress& progress,
                     const std::function<Report(Job)>& run_one) {
  if (job.against != Job::Against::Reference || !job.save_inputs.empty() ||
      !job.save_outputs.empty())
    throw Error("{} is a folder; expected one model with --reference-model, or to save or load",
                job.model);
  const std::vector<fs::path> models = models_under(job, frontends);
  std::vector<Report> parts(models.size());
  progress.begin("Going through " + counted(models.size(), "model"), models.size());
  parallel_for(models.size(), job.options.jobs, [&](size_t index) {
    const std::string name = models[index].lexically_relative(job.model).string();
    try {
      parts[index] = as_part_of_folder(run_one(job_for(job, name, index)), index);
    } catch (const Error& error) {
      parts[index] = not_done(name, error.what());
    } catch (const Cancelled& cancelled) {
      parts[index] = not_done(name, cancelled.what());
    } catch (const std::exception& error) {
      parts[index] =
          not_done(name, fmt::format("internal error, please report it: {}", error.what()));
    }
    std::error_code ignored;
    if (!job.options.out.empty()) // This removes the subfolder only if it is empty.
      fs::remove(job.options.staging / subfolder(index), ignored);
    progress.advance();
  });

  Report all = report_on_no_parts();
  for (Report& part : parts)
    merge(all, std::move(part));
  if (std::ranges::none_of(all.models, [](const auto& model) { return model.verdict.has_value(); }))
    throw Error("no model could be done. {}: {}", all.models[0].name, all.models[0].summary);
  std::map<std::string, size_t> groups;
  for (Finding& culprit : all.culprits)
    culprit.group = groups.try_emplace(group_key(culprit), groups.size() + 1).first->second;
  all.model = job.model;
  return all;
}

} // namespace culpa
