#include "culpa/commands/folder.h"

#include <algorithm>

#include "culpa/finding/wording.h"
#include "culpa/report/output_folder.h"
#include "culpa/support/error.h"
#include "culpa/support/parallel.h"

namespace culpa {
namespace {

std::vector<fs::path> models_under(const HuntJob& job) {
  std::vector<fs::path> models;
  for (auto entry = fs::recursive_directory_iterator(job.model); entry != fs::end(entry); ++entry)
    // An output folder holds an earlier run's reproducers.
    if (entry->path().filename().string().starts_with('.') || is_output_folder(entry->path()))
      entry.disable_recursion_pending();
    else if (lower_case(entry->path().extension().string()) == ".onnx")
      models.push_back(entry->path());
  if (models.empty())
    throw Error("the folder {} holds no .onnx file; expected at least one", job.model);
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
std::string family_of(const Finding& finding) {
  Strings parts = finding.passes;
  if (finding.kind != Kind::Precision)
    for (const NodeRecord& node : finding.nodes)
      parts.push_back(node.op);
  std::ranges::sort(parts);
  return fmt::format("{} {} {}", name_of(finding.kind), name_of(finding.blame), join(parts));
}

std::string subfolder(size_t index) { return fmt::format("model-{}", index + 1); }

HuntJob job_for(HuntJob job, const fs::path& model, size_t index) {
  job.name = model.lexically_relative(job.model).string();
  job.model = model.string();
  if (job.input_files.empty() && job.data_loader.empty())
    job.input_files = inputs_of(model);
  job.options.jobs = 1;
  if (!job.options.out.empty()) {
    job.options.out /= subfolder(index);
    fs::create_directory(job.options.staging /= subfolder(index));
  }
  return job;
}

class Gatherer {
public:
  void add(size_t index, Report part) {
    const std::string& name = part.model;
    all_.models.push_back({name, part.verdict, headline(part), part.healed});
    if (all_.target.version.empty()) {
      all_.target = part.target;
      all_.reference = part.reference;
    }
    for (Finding& culprit : part.culprits) {
      culprit.model = name;
      culprit.group = groups_.try_emplace(family_of(culprit), groups_.size() + 1).first->second;
      if (!culprit.reproducer.empty())
        culprit.reproducer = subfolder(index) + "/" + culprit.reproducer;
      if (part.workaround)
        culprit.notes.push_back("A workaround: " + part.workaround->summary);
      all_.culprits.push_back(std::move(culprit));
    }
    for (Finding& suspect : part.suspects)
      all_.suspects.emplace_back(std::move(suspect)).model = name;
    for (const auto& [node, reason] : part.unchecked)
      all_.unchecked.push_back({node.empty() ? name : fmt::format("{}: {}", name, node), reason});
    if (part.verdict != Verdict::Pass && part.culprits.empty())
      all_.notes.push_back(all_.models.back().summary);
    if (!part.stopped.empty())
      all_.stopped = part.stopped;
    all_.searched = part.searched;
    all_.node_count += part.node_count;
    all_.compiles += part.compiles;
    all_.total_compiles += part.total_compiles;
    all_.cached_compiles += part.cached_compiles;
  }

  void refuse(const std::string& name, const std::string& error) {
    all_.models.push_back({name, std::nullopt, error});
    all_.unchecked.push_back({name, shorten(split(error, '\n').front(), 300)});
  }

  Report finish() && {
    const auto has = [&](std::optional<Verdict> verdict) {
      return std::ranges::count(all_.models, verdict, &ModelRecord::verdict) > 0;
    };
    if (std::ranges::none_of(all_.models, [](auto& model) { return model.verdict.has_value(); }))
      throw Error("no model could be done. {}: {}", all_.models[0].name, all_.models[0].summary);
    if (has(Verdict::Fail))
      all_.verdict = Verdict::Fail;
    else if (!has(Verdict::Inconclusive) && !has(std::nullopt))
      all_.verdict = Verdict::Pass;
    all_.healed = has(Verdict::Fail) && std::ranges::all_of(all_.models, [](auto& model) {
                    return model.healed || model.verdict != Verdict::Fail;
                  });
    return std::move(all_);
  }

private:
  Report all_;
  std::map<std::string, size_t> groups_;
};

} // namespace

Report hunt_folder(const HuntJob& job, Progress& progress,
                   const std::function<Report(HuntJob, Progress&)>& hunt_one) {
  if (!job.reference_model.empty() || !job.load_outputs.empty() || !job.save_inputs.empty() ||
      !job.save_outputs.empty())
    throw Error("{} is a folder; expected one model with --reference-model, or to save or load",
                job.model);
  const std::vector<fs::path> models = models_under(job);
  std::vector<std::optional<Report>> reports(models.size());
  Strings errors(models.size());
  progress.begin("Going through " + counted(models.size(), "model"), models.size());
  parallel_for(models.size(), job.options.jobs, [&](size_t index) {
    Progress silent;
    try {
      reports[index] = hunt_one(job_for(job, models[index], index), silent);
      reports[index]->rows = {};
    } catch (const Error& error) {
      errors[index] = error.what();
    } catch (const Cancelled& cancelled) {
      errors[index] = cancelled.what();
    } catch (const std::exception& error) {
      errors[index] = fmt::format("internal error, please report it: {}", error.what());
    }
    std::error_code ignored;
    if (!job.options.out.empty()) // This does nothing unless it is empty.
      fs::remove(job.options.staging / subfolder(index), ignored);
    progress.advance();
  });

  Gatherer gatherer;
  for (size_t index = 0; index < models.size(); ++index)
    if (reports[index])
      gatherer.add(index, std::move(*reports[index]));
    else
      gatherer.refuse(models[index].lexically_relative(job.model).string(), errors[index]);
  Report report = std::move(gatherer).finish();
  report.model = job.model;
  return report;
}

} // namespace culpa
