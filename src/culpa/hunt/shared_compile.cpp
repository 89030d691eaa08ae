#include "culpa/hunt/shared_compile.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "culpa/support/append.h"
#include "culpa/support/file.h"

namespace culpa {
namespace {

/// Each run has a cost of its own, however small its tensors are.
constexpr size_t kMostRuns = 32;
/// Together the runs may handle so many times the bytes that one run of all cuts would.
constexpr size_t kMostWaste = 4;

/// Positions of cuts that are one program.
using Repeats = std::vector<size_t>;

/// The weights are fed after the cut's own inputs.
Cut with_weights_fed(const Graph& graph, Cut cut) {
  const std::vector<ValueId> structure = static_operands(graph, cut);
  const auto weights = std::ranges::stable_partition(cut.constants, [&](ValueId id) {
    return !cut.values->find(id) || std::ranges::count(structure, id) > 0;
  });
  cut.inputs.insert(cut.inputs.end(), weights.begin(), weights.end());
  cut.constants.erase(weights.begin(), weights.end());
  return cut;
}

/// All that a compiler is told of a cut, but for its names.
std::string as_compiled(const Model& model, const Cut& cut) {
  const Program program = model.assemble({&cut, 1}, {.anonymous = true});
  std::string text = read_file(program.file);
  for (const Tensor& input : cut.feeds())
    text += fmt::format("\n{} {}", describe(input), fmt::join(input.strides(), " "));
  return text;
}

std::vector<Repeats> group_repeats(const Model& model, std::span<const Cut> cuts) {
  std::map<std::string, size_t> numbers;
  std::vector<Repeats> groups;
  for (size_t k = 0; k < cuts.size(); ++k) {
    const auto [entry, is_new] = numbers.try_emplace(as_compiled(model, cuts[k]), groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(k);
  }
  return groups;
}

/// A group of more cuts than there are runs is compiled several times.
std::vector<Repeats> split_for(size_t runs, const std::vector<Repeats>& groups) {
  std::vector<Repeats> parts;
  for (const Repeats& group : groups)
    for (size_t k = 0; k < group.size(); ++k)
      (k % runs == 0 ? parts.emplace_back() : parts.back()).push_back(group[k]);
  return parts;
}

/// Every group takes part in every run, even if it has no cut left. So more runs save compiling,
/// and cost bytes.
std::vector<Repeats> split_affordably(const Graph& graph, std::span<const Cut> cuts,
                                      const std::vector<Repeats>& groups) {
  size_t most_bytes = 0;
  for (const Cut& cut : cuts)
    most_bytes += kMostWaste * footprint(graph, cut);
  for (size_t runs = kMostRuns;; --runs) {
    std::vector<Repeats> parts = split_for(runs, groups);
    size_t bytes_per_run = 0, longest = 0;
    for (const Repeats& part : parts) {
      bytes_per_run += footprint(graph, cuts[part.front()]);
      longest = std::max(longest, part.size());
    }
    if (longest * bytes_per_run <= most_bytes)
      return parts;
  }
}

class SharedExecutable final : public Executable {
public:
  SharedExecutable(const Model& model, std::span<const Cut> cuts, const CompileCuts& compile) {
    for (const Cut& cut : cuts) {
      cuts_.push_back(with_weights_fed(model.graph(), cut));
      own_inputs_.push_back(cut.inputs.size());
    }
    groups_ = split_affordably(model.graph(), cuts_, group_repeats(model, cuts_));
    std::vector<Cut> firsts;
    for (const Repeats& group : groups_) {
      firsts.push_back(cuts_[group.front()]);
      runs_ = std::max(runs_, group.size());
      outputs_ += firsts.back().outputs.size();
    }
    executable_ = compile(firsts);
  }

  Results run(std::span<const Tensor> inputs) override {
    std::vector<std::vector<Tensor>> feeds;
    for (size_t k = 0; k < cuts_.size(); inputs = inputs.subspan(own_inputs_[k++]))
      std::ranges::copy(inputs.first(own_inputs_[k]), feeds.emplace_back(cuts_[k].feeds()).begin());

    std::vector<Results> shares(cuts_.size());
    for (size_t number = 0; number < runs_; ++number) {
      std::vector<Tensor> fed;
      for (const Repeats& group : groups_)
        append(fed, feeds[group[number % group.size()]]);
      const Results results = executable_->run(fed);
      require_results(results, outputs_);
      auto next = results.begin();
      for (const Repeats& group : groups_) {
        const auto count = std::ssize(cuts_[group.front()].outputs);
        if (number < group.size())
          shares[group[number]].assign(next, next + count);
        next += count;
      }
    }
    Results all;
    for (const Results& share : shares)
      append(all, share);
    return all;
  }

private:
  std::vector<Cut> cuts_;
  /// For each cut, how many of its inputs are not weights.
  std::vector<size_t> own_inputs_;
  std::vector<Repeats> groups_;
  size_t runs_ = 0;
  size_t outputs_ = 0;
  std::unique_ptr<Executable> executable_;
};

} // namespace

std::unique_ptr<Executable> compile_repeats_once(const Model& model, std::span<const Cut> cuts,
                                                 const CompileCuts& compile) {
  return std::make_unique<SharedExecutable>(model, cuts, compile);
}

} // namespace culpa
