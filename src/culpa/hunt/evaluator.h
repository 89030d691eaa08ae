#pragma once

#include <atomic>

#include "culpa/backend/runner.h"
#include "culpa/hunt/noise_memo.h"
#include "culpa/support/scratch.h"

namespace culpa {

/// The model's constants and inputs. Requires a sample that fits it.
Values edge_of(const Model& model, const Sample& sample);

/// Computes a model's values on one back end. The reference's values are the expected ones.
/// Thread-safe.
class Evaluator {
public:
  /// `memory_bytes` bounds a run that keeps every value. Zero is the runner's own limit.
  explicit Evaluator(Runner runner, size_t memory_bytes = 0);

  const Runner& runner() const { return runner_; }
  const std::shared_ptr<Backend>& backend() const { return runner_.backend(); }
  /// The longest that a run with every value kept has taken.
  double seconds() const { return seconds_; }
  size_t compiles() const { return compiles_; }
  NoiseMemo& noise_memo() { return noise_memo_; }
  /// For what it is fed. The folder is made on first use.
  Scratch& scratch();

  /// Runs the model on a sample that fits it, and keeps every value. Throws `Fault`.
  SharedValues capture(const Model& model, const Sample& sample);
  /// The same piece with only its own values, computed anew from those at its edge.
  /// Unset if the reference rejects it.
  std::optional<Cut> recompute(const Model& model, const Cut& cut);
  /// Whether it compiles and runs the cut as it stands.
  bool accepts(const Model& model, const Cut& cut);
  std::optional<std::vector<Tensor>> evaluate(const Model& model, const Sample& sample);

  /// The results of each cut, or nothing for one that fails. They share programs, of which each
  /// takes about `batch_bytes`.
  std::vector<std::optional<Results>>
  run_side_by_side(const Model& model, std::span<const Cut> cuts, size_t batch_bytes);

  /// Throws `Fault`.
  std::unique_ptr<Executable> compile(const Model& model, std::span<const Cut> cuts,
                                      size_t memory_bytes = 0);

private:
  /// Runs `nodes` with every result exposed, and adds those to `edge`.
  SharedValues complete(const Model& model, const NodeSet& nodes, const Values& edge);
  /// Adds the results of `nodes` to `values`. Throws `Fault`.
  void run_exposed(const Model& model, NodeSet nodes, const std::shared_ptr<Values>& values,
                   size_t memory_bytes);

  void run_batch(const Model& model, std::span<const Cut> cuts,
                 std::span<std::optional<Results>> results);

  Runner runner_;
  size_t memory_bytes_;
  /// The most nodes whose results are asked for at once. It halves when they do not fit.
  std::atomic<size_t> stretch_ = std::numeric_limits<size_t>::max();
  std::atomic<double> seconds_ = 0;
  std::atomic<size_t> compiles_ = 0;
  std::once_flag has_scratch_;
  std::optional<Scratch> scratch_;
  NoiseMemo noise_memo_;
};

} // namespace culpa
