#pragma once

#include <map>
#include <tuple>

#include "culpa/hunt/evaluator.h"
#include "culpa/numerics/judge_results.h"

namespace culpa {

/// Reruns cuts on the reference, with their inputs and every computed float perturbed, to see how
/// far rounding can move their outputs. All the cuts share one compile.
class NoiseMeter {
public:
  NoiseMeter(const Model& model, Evaluator& reference, ComparePolicy policy, std::vector<Cut> cuts);

  /// Makes the reruns up to `size` that are not made yet, and gives a reading for each cut.
  std::vector<NoiseReading> measure(PerturbationSize size);

private:
  /// Cuts from `first` up to `stop`, in one program.
  struct Batch {
    size_t first = 0;
    size_t stop = 0;
    std::unique_ptr<Executable> executable;
  };
  /// By the value that each is added to, whether the cut's own op rounds that in a special way,
  /// whether an op scales it, how few bits of it the cut may keep, and the format that it is
  /// rounded to.
  using Perturbations = std::map<std::tuple<const Tensor*, bool, bool, int, DType>, Tensor>;

  void rerun_up_to(PerturbationSize largest);
  /// Makes the unperturbed rerun and the small ones, from a fresh compile.
  void start();
  /// Stops perturbing the weights of each cut that they made compute something else, as they can
  /// where a kernel takes them only as constants. False if there is none.
  bool spare_weights();
  void rerun(std::span<const RerunPlan> plans);
  /// Runs a batch, and adds it to `batches_`; or its halves, if one of its cuts brings it down.
  void rerun(Batch batch, RerunPlan plan, const Perturbations& perturbations);
  Perturbations::key_type key_of(const Cut& cut, ValueId id) const;
  Tensor make_perturbation(const Cut& cut, ValueId id, RerunPlan plan) const;
  Perturbations make_perturbations(RerunPlan plan) const;
  void record(const Batch& batch, RerunPlan plan, const Results& results);

  const Model& model_;
  Evaluator& reference_;
  ComparePolicy policy_;
  std::vector<Cut> cuts_;
  std::vector<NoiseReading> readings_;
  /// For each output of each cut, its result with no perturbation, if that is not the expected one.
  std::vector<Results> unperturbed_;
  std::vector<Batch> batches_;
  PerturbationSize measured_ = PerturbationSize::Unperturbed;
  /// Null unless there is only one cut.
  std::shared_ptr<NoiseMemo::Readings> remembered_;
};

} // namespace culpa
