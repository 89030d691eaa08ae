#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "culpa/hunt/evaluator.h"

namespace culpa {

/// Reruns cuts on the reference, with their inputs and every computed float perturbed, to see how
/// far rounding can move their outputs. All the cuts share one compile.
class NoiseMeter {
public:
  /// `precision` is the widest format that floats are taken to be computed in.
  NoiseMeter(const Model& model, Evaluator& reference, DType precision, std::vector<Cut> cuts);

  void rerun_small();
  /// Requires the small reruns.
  void rerun_large();
  const NoiseReading& reading(size_t cut) const { return readings_[cut]; }

private:
  /// Cuts from `first` up to `stop`, in one program.
  struct Group {
    size_t first = 0;
    size_t stop = 0;
    std::unique_ptr<Executable> executable;
  };
  struct Pass {
    enum class Force : uint8_t { None, Small, Large };
    Force force = Force::None;
    uint64_t seed = 0;
    /// Of a large pass: 1 or -1.
    int direction = 0;
  };
  /// By the value that each is added to.
  using Perturbations = std::unordered_map<const Tensor*, Tensor>;

  void rerun(std::span<const Pass> passes);
  /// Runs a group, and adds it to `groups_`; or its halves, if one of its cuts brings it down.
  void rerun(Group group, Pass pass, const Perturbations& perturbations);
  Tensor perturbation_for(const Tensor& value, ValueId id, Pass pass) const;
  Perturbations make_perturbations(Pass pass) const;
  std::vector<Tensor> feeds(const Group& group, const Perturbations& perturbations) const;
  void record(const Group& group, Pass pass, const Results& results);

  const Model& model_;
  Evaluator& reference_;
  DType precision_;
  std::vector<Cut> cuts_;
  std::vector<NoiseReading> readings_;
  /// For each output of each cut, its result with no perturbation, if that is not the expected one.
  std::vector<Results> unperturbed_;
  std::vector<Group> groups_;
  std::shared_ptr<const NoiseMemo::Entry> remembered_;
};

} // namespace culpa
