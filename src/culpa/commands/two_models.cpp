#include <algorithm>

#include "culpa/alignment/comparison.h"
#include "culpa/alignment/interface.h"
#include "culpa/commands/model_run.h"
#include "culpa/conversion/conversion.h"
#include "culpa/finding/verdict.h"
#include "culpa/hunt/formats.h"
#include "culpa/hunt/reference_run.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

using alignment::kReference;
using alignment::kTrial;

class TwoModels {
public:
  explicit TwoModels(ModelRun& run)
      : run_(run), context_{run.job.options, run.workers, run.progress},
        models_{&run.trial.value(), &run.model},
        target_({run.workers.open(run.job.options.target, model(kTrial).format()),
                 Runner::Role::Target, run.job.options.target_limits()}) {}

  Report compare() && {
    choose_samples();
    Report report;
    bool has_enough_evidence = true;
    for (size_t k = 0; k < samples_.size() && report.verdict != Verdict::Fail; ++k) {
      report = compare_on(k);
      if (report.conversion)
        return report;
      if (!report.stopped.empty())
        break;
      has_enough_evidence &= report.has_enough_evidence;
    }
    report.has_enough_evidence = has_enough_evidence;
    report.verdict = verdict_of(report);
    report.target = record(target_.backend()->info());
    report.target.device = target_.backend()->device();
    target_.backend()->require_own_device();
    report.compiles = report.total_compiles = target_.compiles();
    return report;
  }

private:
  const LoadedModel::Part& part(size_t side) const { return models_[side]->parts.front(); }
  const Model& model(size_t side) const { return *part(side).model; }

  /// The user's inputs fit either model. Without any, a model's example serves both.
  void choose_samples() {
    if (run_.do_samples_fit_trial ||
        (run_.job.samples.empty() && part(kTrial).example && !part(kReference).example))
      leader_ = kTrial;
    samples_ = run_.samples_for(part(leader_));
    if (!samples_.empty())
      return;
    leader_ = kReference;
    run_.progress.begin("Running the reference");
    ReferenceRun made = run_reference(context_, model(kReference), {});
    samples_ = std::move(made.samples);
    append(run_.notes, made.notes);
  }

  Sample sample_for(size_t side, size_t k) {
    return side == leader_ ? samples_[k]
                           : alignment::translate(samples_[k], model(leader_).graph(),
                                                  model(side).graph(), side, run_.notes);
  }

  /// A module that was recorded as it ran may take other branches on other inputs.
  std::shared_ptr<const Model> model_for(size_t side, const Sample& sample) const {
    const auto is_in_sample = [&](const NamedTensor& example) {
      const auto found = std::ranges::find(sample, example.name, &NamedTensor::name);
      return found != sample.end() && same_bytes(found->tensor, example.tensor);
    };
    if (!models_[side]->record_on || std::ranges::all_of(part(side).example.value(), is_in_sample))
      return part(side).model;
    return models_[side]->record_on(sample);
  }

  /// A float16 or quantised model is better served by advice on what to keep in float32.
  bool is_conversion(const Formats& converted, const Formats& source) const {
    const std::string format = model(kTrial).format();
    return format == model(kReference).format() && leader_ == kReference &&
           run_.host.frontends.of_format(format).checks_conversions &&
           (run_.job.command == Command::Check ? converted.is_narrower_than(source)
                                               : converted.is_quantised_from(source));
  }

  Report compare_on(size_t k) {
    const std::array samples = {sample_for(kTrial, k), sample_for(kReference, k)};
    const std::shared_ptr<const Model> trial = model_for(kTrial, samples[kTrial]),
                                       reference = model_for(kReference, samples[kReference]);
    const std::string name = run_.job.expected.string();
    run_.progress.begin("Running both models");
    const ReferenceRun ran = run_reference(context_, *reference, {samples[kReference]});
    try {
      const SharedValues values = target_.capture(*trial, samples[kTrial]);
      if (is_conversion({trial->graph(), *values}, {reference->graph(), *ran.first}))
        return check_conversion(*trial, *reference, name, samples_, context_);
      Report report = alignment::compare_models(
          {*trial, target_, values}, {*reference, *ran.reference, ran.first}, name, context_);
      report.reference = record(ran.reference->backend()->info());
      for (const Strings& notes : {ran.notes, trial->notes(), reference->notes()})
        append(report.notes, notes);
      return report;
    } catch (const Fault& fault) {
      throw Error("sample {} cannot be run: {}\nA hunt of the model alone finds the cause.", k + 1,
                  fault.message);
    }
  }

  ModelRun& run_;
  HuntContext context_;
  std::array<const LoadedModel*, 2> models_;
  Evaluator target_;
  /// The side whose inputs the samples fit.
  size_t leader_ = kReference;
  std::vector<Sample> samples_;
};

} // namespace

Report compare_with_reference_model(ModelRun& run) { return TwoModels(run).compare(); }

} // namespace culpa
