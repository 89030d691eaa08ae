#include "culpa/hunt/noise.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "culpa/graph/tensor_file.h"
#include "culpa/hunt/quantised_inputs.h"
#include "culpa/hunt/tf32_products.h"
#include "culpa/numerics/judge.h"
#include "culpa/numerics/perturbation.h"
#include "culpa/numerics/precision.h"
#include "culpa/numerics/summation.h"
#include "culpa/support/append.h"
#include "culpa/support/machine.h"
#include "culpa/support/parallel.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

/// Larger weights meet in long sums, where perturbing the other operand has the same effect.
constexpr int64_t kLargestPerturbedWeight = 1 << 16;
/// Fewer are perturbed sooner than a thread starts.
constexpr int64_t kElementsWorthThreads = 1 << 18;

/// Whether a node multiplies it by rounded factors, for which moving the value stands.
bool is_scaled(const Graph& graph, const Cut& cut, ValueId id) {
  return std::ranges::any_of(graph.value(id).users, [&](NodeId user) {
    return graph.node(user).arithmetic == Arithmetic::Scaling && holds(cut.nodes, user);
  });
}

std::vector<ValueId> values_to_perturb(const Graph& graph, const Cut& cut,
                                       const ComparePolicy& policy) {
  std::vector<ValueId> candidates = cut.inputs;
  std::unordered_set<ValueId> structural;
  for (const ValueId id : cut.constants)
    if (cut.values->find(id) && cut.values->at(id).size() <= kLargestPerturbedWeight)
      candidates.push_back(id);
  for (const NodeId id : cut.nodes) {
    const Node& node = graph.node(id);
    for (const ValueId output : node.outputs)
      if (node.arithmetic != Arithmetic::Copy || is_scaled(graph, cut, output) ||
          input_bits(graph, cut, output, policy) > 0)
        candidates.push_back(output);
    for (const Operand& operand : node.inputs)
      if (operand.use == Use::Static && graph.value(operand.value).known != Known::AtRunTime)
        structural.insert(operand.value);
  }
  std::erase_if(candidates, [&](ValueId id) {
    const Tensor* tensor = cut.values->find(id);
    return !tensor || tensor->is_nested() || tensor->size() == 0 || structural.contains(id) ||
           (!can_perturb(tensor->dtype()) && !may_flip_a_step(graph, cut, id));
  });
  return candidates;
}

/// About how many terms each element of a sum has, judging by the shapes around it.
int64_t terms_of(const Tensor& first, const Tensor* second, const Tensor& result) {
  const int64_t reduced = first.size() / result.size();
  // A product of [m, k] and [k, n]. A normalisation's scale has fewer axes.
  if (second && second->rank() >= 2)
    return std::max<int64_t>(reduced, std::llround(std::sqrt(static_cast<double>(first.size()) *
                                                             static_cast<double>(second->size()) /
                                                             static_cast<double>(result.size()))));
  if (first.shape() != result.shape() || first.rank() == 0)
    return reduced;
  // Along one axis, or over an image.
  const Shape& shape = first.shape();
  return std::max(std::ranges::max(shape),
                  first.rank() > 2 ? first.size() / (shape[0] * shape[1]) : 1);
}

/// How the node that makes a value rounds it.
Rounding rounding_of(const Graph& graph, const Cut& cut, ValueId id) {
  const NodeId producer = graph.value(id).producer;
  if (!holds(cut.nodes, producer))
    return {};
  const Node& node = graph.node(producer);
  std::vector<const Tensor*> operands;
  for (const Operand& operand : node.inputs)
    if (const Tensor* tensor = cut.values->find(operand.value);
        tensor && can_perturb(tensor->dtype()))
      operands.push_back(tensor);
  const bool is_logarithm = node.arithmetic == Arithmetic::LogOfSum;
  if ((node.arithmetic != Arithmetic::Sum && !is_logarithm) || operands.empty())
    return {.is_absolute = node.arithmetic == Arithmetic::Saturating};
  std::ranges::stable_sort(operands, std::greater(), &Tensor::size);
  const Tensor* second = operands.size() > 1 ? operands[1] : nullptr;
  return {summation_gain(terms_of(*operands[0], second, cut.values->at(id)), *operands[0]),
          is_logarithm};
}

} // namespace

NoiseMeter::NoiseMeter(const Model& model, Evaluator& reference, ComparePolicy policy,
                       std::vector<Cut> cuts)
    : model_(model), reference_(reference), policy_(std::move(policy)), cuts_(std::move(cuts)) {
  for (Cut& cut : cuts_)
    cut.perturbed = values_to_perturb(model.graph(), cut, policy_);
  if (cuts_.size() == 1)
    remembered_ = reference.noise_memo().readings_of(cuts_.front(), policy_);
}

std::vector<NoiseReading> NoiseMeter::measure(PerturbationSize size) {
  if (!remembered_) {
    rerun_up_to(size);
    return readings_;
  }
  const std::scoped_lock lock(remembered_->mutex);
  if (const auto known = remembered_->by_size.find(size); known != remembered_->by_size.end())
    return {known->second};
  rerun_up_to(size);
  return readings_;
}

void NoiseMeter::rerun_up_to(PerturbationSize largest) {
  for (const PerturbationSize size : kPerturbationSizes) {
    if (size <= measured_ || size > largest)
      continue;
    if (size == PerturbationSize::Small) {
      start();
      if (spare_weights())
        start();
    } else {
      rerun(noise_schedule(size));
    }
    measured_ = size;
    if (remembered_ && readings_.front().is_measurable)
      remembered_->by_size.try_emplace(size, readings_.front());
  }
}

void NoiseMeter::start() {
  readings_.clear();
  unperturbed_.clear();
  for (const Cut& cut : cuts_) {
    readings_.push_back({std::vector<Reruns>(cut.outputs.size())});
    unperturbed_.emplace_back(cut.outputs.size());
  }
  batches_.clear();
  batches_.push_back({0, cuts_.size()});
  std::vector<RerunPlan> plans = noise_schedule(PerturbationSize::Unperturbed);
  append(plans, noise_schedule(PerturbationSize::Small));
  rerun(plans);
}

bool NoiseMeter::spare_weights() {
  const auto is_weight = [&](ValueId id) {
    return model_.graph().value(id).known == Known::FromConstants;
  };
  size_t spared = 0;
  for (size_t index = 0; index < cuts_.size(); ++index)
    for (size_t k = 0; const std::optional<Tensor>& result : unperturbed_[index]) {
      Cut& cut = cuts_[index];
      if (const ValueId output = cut.outputs[k++];
          result && !is_same_function(*result, cut.values->at(output)))
        spared += std::erase_if(cut.perturbed, is_weight);
    }
  return spared > 0;
}

void NoiseMeter::rerun(std::span<const RerunPlan> plans) {
  for (size_t k = 0; k < plans.size() && !batches_.empty(); ++k) {
    const Perturbations perturbations = make_perturbations(plans[k]);
    for (Batch& batch : std::exchange(batches_, {}))
      rerun(std::move(batch), plans[k], perturbations);
  }
}

void NoiseMeter::rerun(Batch batch, RerunPlan plan, const Perturbations& perturbations) {
  const size_t count = batch.stop - batch.first;
  const std::span cuts = std::span(cuts_).subspan(batch.first, count);
  std::vector<Tensor> feeds;
  for (const Cut& cut : cuts) {
    append(feeds, cut.feeds());
    for (const ValueId id : cut.perturbed)
      feeds.push_back(perturbations.at(key_of(cut, id)));
  }
  try {
    if (!batch.executable)
      batch.executable = reference_.compile(model_, cuts);
    record(batch, plan, batch.executable->run(feeds));
  } catch (const Fault& fault) {
    batch.executable = nullptr;
    if (count > 1) {
      rerun({batch.first, batch.first + count / 2}, plan, perturbations);
      return rerun({batch.first + count / 2, batch.stop}, plan, perturbations);
    }
    if (fault.phase == Fault::Phase::Compile || plan.size == PerturbationSize::Unperturbed) {
      readings_[batch.first].is_measurable = false;
      return;
    }
    // Perturbations have the shapes of the first run, so a value that changes shape is an error.
    readings_[batch.first].is_unstable = true;
  }
  batches_.push_back(std::move(batch));
}

NoiseMeter::Perturbations::key_type NoiseMeter::key_of(const Cut& cut, ValueId id) const {
  const NodeId producer = model_.graph().value(id).producer;
  const bool is_tf32 = policy_.allows_tf32 && meets_tf32(model_.graph(), cut, id);
  return {&cut.values->at(id),
          holds(cut.nodes, producer) &&
              model_.graph().node(producer).arithmetic != Arithmetic::Plain,
          is_scaled(model_.graph(), cut, id), input_bits(model_.graph(), cut, id, policy_),
          is_tf32 ? coarser(policy_.precision, DType::TFloat32) : policy_.precision};
}

Tensor NoiseMeter::make_perturbation(const Cut& cut, ValueId id, RerunPlan plan) const {
  const Graph& graph = model_.graph();
  const auto [value, is_special, moves_exact, bits, precision] = key_of(cut, id);
  if (may_flip_a_step(graph, cut, id))
    return flipped_steps(graph, *value, id, plan);
  if (bits > 0)
    return quantisation_noise(*value, id, bits, precision, plan);
  Rounding rounding = rounding_of(graph, cut, id);
  rounding.moves_exact = moves_exact;
  return plan.perturbation_for(*value, id, precision, rounding);
}

NoiseMeter::Perturbations NoiseMeter::make_perturbations(RerunPlan plan) const {
  // Candidates for one culprit overlap, so most perturbations serve several cuts.
  std::map<Perturbations::key_type, size_t> numbers;
  std::vector<std::pair<const Cut*, ValueId>> wanted;
  int64_t elements = 0, largest = 0;
  for (const Cut& cut : cuts_)
    for (const ValueId id : cut.perturbed)
      if (numbers.try_emplace(key_of(cut, id), wanted.size()).second) {
        wanted.emplace_back(&cut, id);
        elements += cut.values->at(id).size();
        largest = std::max(largest, cut.values->at(id).size());
      }

  // Together they are as large as all of a model's values, so they go straight to a file.
  FileWriter file(reference_.scratch().new_path(".perturbations"));
  std::vector<size_t> offsets(wanted.size());
  if (plan.size == PerturbationSize::Unperturbed) {
    file.write(Tensor(DType::Float64, {largest}).bytes()); // All are views of these zeros.
  } else {
    std::mutex writing;
    parallel_for(
        wanted.size(), elements > kElementsWorthThreads ? usable_cpus() : 1, [&](size_t k) {
          const Tensor perturbation = make_perturbation(*wanted[k].first, wanted[k].second, plan);
          const std::scoped_lock lock(writing);
          offsets[k] = file.align(TensorFile::kAlignment);
          file.write(perturbation.bytes());
        });
  }

  const std::shared_ptr<Storage> storage = Storage::map_temporary(file.path());
  Perturbations perturbations;
  for (const auto& [key, number] : numbers)
    perturbations.try_emplace(key, storage, offsets[number],
                              perturbation_dtype(std::get<0>(key)->dtype()),
                              std::get<0>(key)->shape());
  return perturbations;
}

void NoiseMeter::record(const Batch& batch, RerunPlan plan, const Results& results) {
  size_t next = 0;
  for (size_t index = batch.first; index < batch.stop; ++index) {
    const Cut& cut = cuts_[index];
    for (size_t k = 0; k < cut.outputs.size(); ++k) {
      const std::optional<Tensor>& result = results.at(next++);
      const Tensor& expected = cut.values->at(cut.outputs[k]);
      NoiseReading& reading = readings_[index];
      std::optional<Tensor>& start = unperturbed_[index][k];
      const bool is_alike = result && same_type(*result, expected);
      if (plan.size == PerturbationSize::Unperturbed) {
        reading.is_measurable &= is_alike;
        start = is_alike && !identical(*result, expected) ? result : std::nullopt;
      } else if (is_alike) {
        reading.outputs[k].of(plan.size).push_back(start ? rebased(*result, *start, expected)
                                                         : *result);
      } else {
        reading.is_unstable = reading.is_measurable;
      }
    }
  }
}

} // namespace culpa
