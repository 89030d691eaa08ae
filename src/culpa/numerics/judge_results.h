// The one place where results are judged: for hunts, hooks, golden tests, saved tensors, converted
// models and replays.
#pragma once

#include "culpa/numerics/judge.h"
#include "culpa/numerics/tolerances.h"

namespace culpa {

/// Raised whenever the same results may get another grade, so that no cache serves the old one.
inline constexpr int kJudgeRevision = 3;

/// What results are held to. The defaults are a hunt's, and the functions below give every other
/// job's.
struct ComparePolicy {
  /// What decides where the user gave no tolerance.
  enum class Basis : uint8_t {
    /// The measured noise. If that cannot be measured, a result passes within torch.testing's
    /// default tolerance and is unchecked beyond it, since the error of many ops may well be
    /// larger.
    NoiseOrUnchecked,
    /// The same, but beyond that tolerance it fails, since the tolerance was made for single ops.
    NoiseOrDefaultTolerance,
    /// torch.testing's default tolerance alone.
    DefaultTolerance,
  };

  /// The widest format that floats are taken to be computed in.
  DType precision = DType::Float64;
  Tolerances tolerances;
  Basis basis = Basis::NoiseOrUnchecked;
  /// Whether a wrong shape is unchecked if perturbations change a shape on the reference too.
  bool allows_unstable_shapes = true;
  /// Whether a result may pass on statistics that take one vectorised pass. Its scores are then
  /// upper bounds.
  bool allows_quick_pass = false;
  /// Whether a product with quantised weights may quantise its input unasked.
  bool allows_quantised_inputs = false;
  /// Whether the matrix products of a graph may be computed in TF32.
  bool allows_tf32 = false;
  /// If not zero, every op that applies weights may be quantised to so many bits.
  int weighted_bits = 0;
  /// Whether that holds for every other op that computes, too.
  bool quantises_values = false;

  /// Allows for a back end that computes in `format`.
  void allow(DType format);
  /// The format that it allows for in any op at all.
  DType coarsest_format() const;

  /// Hooks and golden tests judge very many calls. Both sides of one call get the same inputs, so
  /// no earlier rounding can explain a different shape.
  static ComparePolicy for_call(DType precision, const Tolerances& tolerances) {
    return {.precision = precision,
            .tolerances = tolerances,
            .basis = Basis::NoiseOrDefaultTolerance,
            .allows_unstable_shapes = false,
            .allows_quick_pass = true};
  }
  /// A call of a compiled function has many ops.
  static ComparePolicy for_whole_call(DType precision, const Tolerances& tolerances) {
    ComparePolicy policy = for_call(precision, tolerances);
    policy.basis = Basis::NoiseOrUnchecked;
    return policy;
  }
  /// Saved tensors come with no program that could be rerun.
  static ComparePolicy for_saved_values(const Tolerances& tolerances) {
    return {.tolerances = tolerances, .basis = Basis::DefaultTolerance};
  }
};

/// One result, as the target and the reference gave it.
struct ResultPair {
  /// Null if that side gave no tensor.
  const Tensor* actual = nullptr;
  const Tensor* expected = nullptr;
  /// The coarsest format on the way to it.
  DType precision = DType::Float64;
  bool is_random = false;
  /// False for an input or a constant that is only handed on, which has no noise to measure.
  bool is_computed = true;
  /// Whether it only copies or selects elements, so that no back end has anything to round.
  bool is_copy = false;
  /// As for a graph's `Value`.
  bool is_quantised = false;
  /// A reproducer's own bound, which replaces all that the policy says.
  const ErrorBound* saved_bound = nullptr;
};

/// The results of one program.
struct ProgramResults {
  std::vector<ResultPair> pairs;
  /// Whether its grade only steers a search. If so, a result that has lost more than half of its
  /// digits fails with no noise measured, and the smaller errors beside it are left unchecked.
  bool is_screened = false;
};

struct Assessment {
  Judgement judgement;
  /// Why it is unchecked, if it is.
  std::string reason;
  /// What it was held to. Set at least if it fails.
  std::optional<ErrorBound> bound;
  /// It does not fail, and is within the user's tolerance or has half of its digits right.
  bool is_clearly_right = false;

  // Set only where the policy allows a quick pass, which finds these on the way.
  double max_absolute_error = 0;
  /// Whether either side holds a NaN or an infinity.
  bool has_non_finite = false;
};

/// The positions of a program, and of those of its results whose grades depend on their noise.
struct NoiseRequest {
  size_t program = 0;
  std::vector<size_t> results;
};

/// Reruns the reference with perturbations up to a size, and gives a reading for each request. It
/// is called with the same requests for each size in turn, as long as a grade is in doubt.
using MeasureNoise =
    std::function<std::vector<NoiseReading>(PerturbationSize, std::span<const NoiseRequest>)>;

/// Judges each result of each program, and goes to the next step only for those still in doubt:
/// equal bytes, a tolerance, half a unit in the last place, small reruns, and large reruns.
std::vector<std::vector<Assessment>> judge_results(std::span<const ProgramResults> programs,
                                                   const ComparePolicy& policy,
                                                   const MeasureNoise& measure);

/// The same for one result whose reference cannot be rerun.
Assessment judge_result(const ResultPair& pair, const ComparePolicy& policy);

/// The bound for a reproducer to hold the result at `position` to. `measure` gives the reading of
/// its program after the reruns up to a size, and is called only if no tolerance applies.
ErrorBound bound_to_save(const ResultPair& pair, size_t position, const ComparePolicy& policy,
                         const std::function<NoiseReading(PerturbationSize)>& measure);

} // namespace culpa
