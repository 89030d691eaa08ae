#include "culpa/hunt/noise.h"

#include <algorithm>
#include <future>
#include <unordered_set>
#include <utility>

#include "culpa/graph/tensor_file.h"
#include "culpa/numerics/judge.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/random.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

constexpr uint64_t kSmallReruns = 4;
constexpr uint64_t kLargePairs = 2;
/// Larger weights meet in long sums, where perturbing the other operand has the same effect.
constexpr int64_t kLargestPerturbedWeight = 1 << 16;

std::vector<ValueId> values_to_perturb(const Graph& graph, const Cut& cut) {
  std::vector<ValueId> candidates = cut.inputs;
  std::unordered_set<ValueId> structural;
  for (const ValueId id : cut.constants)
    if (cut.values->find(id) && cut.values->at(id).size() <= kLargestPerturbedWeight)
      candidates.push_back(id);
  for (const NodeId id : cut.nodes) {
    const Node& node = graph.node(id);
    if (!node.is_copy)
      candidates.insert(candidates.end(), node.outputs.begin(), node.outputs.end());
    for (const Operand& operand : node.inputs)
      if (operand.use == Use::Static && graph.value(operand.value).known != Known::AtRunTime)
        structural.insert(operand.value);
  }
  std::erase_if(candidates, [&](ValueId id) {
    const Tensor* tensor = cut.values->find(id);
    return !tensor || !can_perturb(tensor->dtype()) || tensor->size() == 0 ||
           structural.contains(id);
  });
  return candidates;
}

} // namespace

NoiseMeter::NoiseMeter(const Model& model, Evaluator& reference, DType precision,
                       std::vector<Cut> cuts)
    : model_(model), reference_(reference), precision_(precision), cuts_(std::move(cuts)) {
  for (Cut& cut : cuts_) {
    cut.perturbed = values_to_perturb(model.graph(), cut);
    unperturbed_.emplace_back(cut.outputs.size());
    readings_.push_back({std::vector<Reruns>(cut.outputs.size())});
  }
  groups_.push_back({0, cuts_.size()});
  if (cuts_.size() == 1)
    remembered_ = reference.noise_memo().find(cuts_.front(), precision);
}

void NoiseMeter::rerun_small() {
  if (remembered_) {
    readings_ = {remembered_->after_small};
    return;
  }
  std::vector<Pass> passes{{Pass::Force::None}};
  for (uint64_t seed = 0; seed < kSmallReruns; ++seed)
    passes.push_back({Pass::Force::Small, seed});
  rerun(passes);
}

void NoiseMeter::rerun_large() {
  if (remembered_) {
    readings_ = {remembered_->after_large};
    return;
  }
  const NoiseReading after_small = readings_.front();
  std::vector<Pass> passes;
  for (uint64_t seed = kSmallReruns; seed < kSmallReruns + kLargePairs; ++seed)
    for (const int direction : {1, -1})
      passes.push_back({Pass::Force::Large, seed, direction});
  rerun(passes);
  if (cuts_.size() == 1 && readings_.front().is_measurable)
    reference_.noise_memo().keep({cuts_.front(), precision_, after_small, readings_.front()});
}

void NoiseMeter::rerun(std::span<const Pass> passes) {
  // Making perturbations takes about as long as running them, so the next are made meanwhile.
  std::future<Perturbations> next;
  for (size_t k = 0; k < passes.size() && !groups_.empty(); ++k) {
    const Perturbations perturbations = k == 0 ? make_perturbations(passes[k]) : next.get();
    if (k + 1 < passes.size())
      next = std::async(std::launch::async, &NoiseMeter::make_perturbations, this, passes[k + 1]);
    for (Group& group : std::exchange(groups_, {}))
      rerun(std::move(group), passes[k], perturbations);
  }
}

void NoiseMeter::rerun(Group group, Pass pass, const Perturbations& perturbations) {
  const size_t count = group.stop - group.first;
  try {
    if (!group.executable)
      group.executable = reference_.compile(model_, std::span(cuts_).subspan(group.first, count));
    record(group, pass, group.executable->run(feeds(group, perturbations)));
  } catch (const Fault& fault) {
    group.executable = nullptr;
    if (count > 1) {
      rerun({group.first, group.first + count / 2}, pass, perturbations);
      return rerun({group.first + count / 2, group.stop}, pass, perturbations);
    }
    if (fault.phase == Fault::Phase::Compile || pass.force == Pass::Force::None) {
      readings_[group.first].is_measurable = false;
      return;
    }
    // Perturbations have the shapes of the first run, so a value that changes shape is an error.
    readings_[group.first].is_unstable = true;
  }
  groups_.push_back(std::move(group));
}

Tensor NoiseMeter::perturbation_for(const Tensor& value, ValueId id, Pass pass) const {
  if (pass.force == Pass::Force::None)
    return {perturbation_dtype(value.dtype()), value.shape()};
  const double amplitude = pass.direction * large_amplitude(coarser(precision_, value.dtype()));
  return make_perturbation(value, precision_, {Random(pass.seed << 32 | id).bits(), amplitude});
}

NoiseMeter::Perturbations NoiseMeter::make_perturbations(Pass pass) const {
  // Together the perturbations are as large as all of a model's values, so they go straight to a
  // file. Candidates for one culprit overlap, so most serve several cuts.
  FileWriter file(reference_.scratch().new_path(".perturbations"));
  std::unordered_map<const Tensor*, size_t> offsets;
  for (const Cut& cut : cuts_)
    for (const ValueId id : cut.perturbed)
      if (const auto [entry, is_new] = offsets.try_emplace(&cut.values->at(id)); is_new) {
        entry->second = file.align(TensorFile::kAlignment);
        file.write(perturbation_for(*entry->first, id, pass).bytes());
      }

  const std::shared_ptr<Storage> storage = Storage::map_temporary(file.path());
  Perturbations perturbations;
  for (const Cut& cut : cuts_)
    for (const ValueId id : cut.perturbed) {
      const Tensor& value = cut.values->at(id);
      perturbations.try_emplace(&value, storage, offsets.at(&value),
                                perturbation_dtype(value.dtype()), value.shape());
    }
  return perturbations;
}

std::vector<Tensor> NoiseMeter::feeds(const Group& group,
                                      const Perturbations& perturbations) const {
  std::vector<Tensor> tensors;
  for (const Cut& cut : std::span(cuts_).subspan(group.first, group.stop - group.first)) {
    std::ranges::move(cut.feeds(), std::back_inserter(tensors));
    for (const ValueId id : cut.perturbed)
      tensors.push_back(perturbations.at(&cut.values->at(id)));
  }
  return tensors;
}

void NoiseMeter::record(const Group& group, Pass pass, const Results& results) {
  size_t next = 0;
  for (size_t index = group.first; index < group.stop; ++index) {
    const Cut& cut = cuts_[index];
    for (size_t k = 0; k < cut.outputs.size(); ++k) {
      const std::optional<Tensor>& result = results.at(next++);
      const Tensor& expected = cut.values->at(cut.outputs[k]);
      NoiseReading& reading = readings_[index];
      std::optional<Tensor>& still = unperturbed_[index][k];
      const bool is_alike = result && same_type(*result, expected);
      if (pass.force == Pass::Force::None) {
        reading.is_measurable &= is_alike;
        still = is_alike && !identical(*result, expected) ? result : std::nullopt;
      } else if (is_alike) {
        Reruns& reruns = reading.outputs[k];
        (pass.force == Pass::Force::Small ? reruns.small : reruns.large)
            .push_back(still ? rebased(*result, *still, expected) : *result);
      } else {
        reading.is_unstable = reading.is_measurable;
      }
    }
  }
}

} // namespace culpa
