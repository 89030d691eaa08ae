#include "culpa/numerics/judge_results.h"

#include <algorithm>

#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

using Basis = ComparePolicy::Basis;

/// With fewer samples than this, the noise is unknown.
constexpr size_t kFewestSamples = 2;

/// An integer result with more wrong elements than one in so many is not wrong by a few flips.
constexpr int64_t kElementsPerFlip = 16;
/// The RMS of half a unit in the last place of x, over x times the unit of 1.
constexpr double kTypicalHalfUlp = 0.36;

/// A chaotic model can make any error of quantising look natural, so past this it is no pass.
constexpr double kMostQuantisationError = 0.1;

double ratio(double error, double bound) { return error == 0 ? 0 : error / bound; }

/// Takes one result through the steps of `judge_results`.
class Assessor {
public:
  Assessor(const ResultPair& pair, size_t position, const ComparePolicy& policy)
      : pair_(pair), position_(position), policy_(policy) {
    if (!pair.expected)
      return;
    const DType dtype = pair.expected->dtype();
    precision_ =
        is_continuous(dtype) ? coarser(coarser(policy.precision, pair.precision), dtype) : dtype;
    tolerance_ = policy.tolerances.of(dtype, position);
    if (!tolerance_ && policy.basis == Basis::DefaultTolerance)
      tolerance_ = default_tolerance(dtype);
    // Less than any rounding, but a back end may still flush subnormal numbers to zero.
    if (!tolerance_ && pair.is_copy && is_continuous(dtype) && precision_ == component_of(dtype))
      tolerance_ = {.rtol = ulp(precision_, 1) / 8,
                    .atol =
                        std::ldexp(1.0, min_exponent(precision_ == DType::Float16 ? DType::Float32
                                                                                  : precision_))};
  }

  void judge_without_noise() {
    if (!pair_.actual || !pair_.expected)
      return leave_unchecked("it is not a tensor that both back ends can hand over");
    if (pair_.is_random)
      return leave_unchecked("it depends on random draws");
    // All NaN counts here, since it is what the reproducer of a bug with NaN may expect.
    if (pair_.saved_bound)
      return hold_to(*pair_.saved_bound);

    if (!passes_at_once())
      hold_to(tolerance_ ? ErrorBound::for_tolerance(*tolerance_)
                         : ErrorBound::for_rounding(*pair_.expected, precision_));
    if (grade() == Grade::Pass && is_all_nan(*pair_.expected))
      leave_unchecked("it is all NaN on the reference as well");
    const bool may_be_noise =
        judgement().flaw != Flaw::Type ||
        (policy_.allows_unstable_shapes && pair_.actual->dtype() == pair_.expected->dtype());
    needs_noise_ = grade() >= Grade::Suspect && may_be_noise && !tolerance_ && pair_.is_computed;
  }

  void judge_with_noise(const NoiseReading& reading, PerturbationSize size) {
    const Reruns& reruns = reading.outputs[position_];
    if (judgement().flaw == Flaw::Type) {
      if (reading.is_unstable)
        leave_unchecked("rounding alone can change its shape");
    } else if (has_enough(reruns)) {
      hold_to(bound(reading));
      accept_if_precise(reruns.precise);
    } else if (reading.is_measurable) {
      leave_unchecked("rounding alone can change a shape that it depends on");
    } else {
      judge_unmeasured(bound(reading));
    }
    needs_noise_ = size == PerturbationSize::Small ? grade() == Grade::Fail : hangs_on_flips();
  }

  void skip_noise() {
    if (needs_noise_ && !has_gross_error())
      leave_unchecked("its noise was not measured");
    needs_noise_ = false;
  }

  bool needs_noise() const { return needs_noise_; }
  bool has_gross_error() const {
    return needs_noise_ && grade() == Grade::Fail && is_continuous(precision_) &&
           !has_half_its_digits();
  }
  const std::optional<Tolerance>& tolerance() const { return tolerance_; }

  ErrorBound bound(const NoiseReading& reading) const {
    const Reruns& reruns = reading.outputs[position_];
    if (pair_.is_quantised && is_integral(precision_))
      return ErrorBound::for_quantised(*pair_.expected, reruns);
    return reading.is_measurable || has_enough(reruns)
               ? ErrorBound::for_rounding(*pair_.expected, precision_, reruns)
               : ErrorBound::for_tolerance(default_tolerance(precision_));
  }

  Assessment finish() && {
    if (policy_.weighted_bits > 0 && !tolerance_ && grade() != Grade::Fail &&
        judgement().relative_error > kMostQuantisationError)
      leave_unchecked("quantisation explains its error, but that is over 10%; to say how much you "
                      "accept, give --rtol and --atol");
    if (grade() == Grade::Unchecked || grade() == Grade::Fail || !is_continuous(precision_))
      assessment_.judgement.sensitivity = 0;
    else if (!assessment_.bound)
      assessment_.judgement.sensitivity =
          tolerance_ ? tolerance_->rtol
                     : limits_for(precision_).failing.rms * kTypicalHalfUlp * ulp(precision_, 1);
    assessment_.is_clearly_right = (grade() == Grade::Pass || grade() == Grade::Suspect) &&
                                   (tolerance_ || judgement().relative_error == 0 ||
                                    (is_continuous(precision_) && has_half_its_digits()));
    return std::move(assessment_);
  }

private:
  const Judgement& judgement() const { return assessment_.judgement; }
  Grade grade() const { return judgement().grade; }
  bool has_half_its_digits() const {
    return judgement().relative_error <= std::sqrt(ulp(precision_, 1));
  }
  bool hangs_on_flips() const {
    if (judgement().strays > 0)
      return true;
    return grade() == Grade::Fail && !is_continuous(precision_) &&
           judgement().flaw == Flaw::Value &&
           judgement().mismatches <= 1 + pair_.expected->size() / kElementsPerFlip;
  }
  static bool has_enough(const Reruns& reruns) {
    return reruns.small.size() + (reruns.precise ? 1 : 0) >= kFewestSamples;
  }

  void leave_unchecked(std::string_view reason) {
    assessment_.judgement.grade = Grade::Unchecked;
    assessment_.reason = reason;
  }

  void record(Judgement judgement) {
    assessment_.judgement = std::move(judgement);
    if (grade() == Grade::Unchecked)
      assessment_.reason =
          tolerance_ ? "the tolerance is larger than the values, so it would let any result pass"
                     : "rounding alone can change it by as much as its own size, so a wrong result "
                       "cannot be told from a right one";
  }

  void hold_to(const ErrorBound& bound) {
    record(judge(*pair_.actual, *pair_.expected, bound));
    assessment_.bound = bound;
  }

  /// Whether it is seen to pass without a score for each element.
  bool passes_at_once() {
    const Tensor &actual = *pair_.actual, &expected = *pair_.expected;
    if (!policy_.allows_quick_pass || !same_type(actual, expected))
      return same_bytes(actual, expected);
    const Comparison comparison = compare(actual, expected, tolerance_.value_or(surely_healthy()));
    assessment_.max_absolute_error = comparison.absolute.error;
    assessment_.has_non_finite = comparison.finite < comparison.elements;
    const std::optional<Score> score = passing_score(comparison);
    if (score)
      record({.score = *score,
              .relative_error = ratio(comparison.rms_error, comparison.rms_expected)});
    return score.has_value();
  }

  /// Every element within this is healthy, since half a unit in the last place of x is more than a
  /// quarter of x times the unit of 1.
  Tolerance surely_healthy() const {
    return {.rtol = is_continuous(precision_)
                        ? limits_for(precision_).healthy.rms * ulp(precision_, 1) / 4
                        : 0};
  }

  /// An upper bound on the score, if the statistics alone show that the result passes.
  std::optional<Score> passing_score(const Comparison& comparison) const {
    const double rms = comparison.rms_error, worst = comparison.absolute.error;
    if (!comparison.matches())
      return std::nullopt;
    if (worst == 0)
      return Score();
    if (!tolerance_) {
      const double score = 4 * comparison.relative.error / ulp(precision_, 1);
      return Score{score, score};
    }
    const auto [rtol, atol] = *tolerance_;
    if (!(comparison.rms_expected * (1 - rtol) > atol))
      return std::nullopt; // All zeros might pass too.
    return Score{std::min(1.0, ratio(rms, atol)), std::min(1.0, ratio(worst, atol))};
  }

  /// To be closer to the truth than the reference is no fault.
  void accept_if_precise(const std::optional<Tensor>& precise) {
    if (!precise || grade() < Grade::Suspect)
      return;
    if (Judgement other = judge(*pair_.actual, *precise, *assessment_.bound); other.grade < grade())
      record(std::move(other));
  }

  void judge_unmeasured(const ErrorBound& usual) {
    Assessment by_half_ulp = assessment_;
    hold_to(usual);
    if (policy_.basis == Basis::NoiseOrUnchecked && grade() != Grade::Pass)
      leave_unchecked("it differs by more than torch.testing's default tolerance, but the "
                      "reference could not be rerun to measure its noise");
    // Half a unit in the last place is the least noise there is, so what that allows stands.
    else if (grade() > by_half_ulp.judgement.grade)
      assessment_ = std::move(by_half_ulp);
  }

  const ResultPair& pair_;
  size_t position_;
  const ComparePolicy& policy_;
  /// The coarsest format on the way, or the result's own if that is not continuous.
  DType precision_ = DType::Float64;
  /// Set if a tolerance decides in place of the noise.
  std::optional<Tolerance> tolerance_;
  bool needs_noise_ = false;
  Assessment assessment_;
};

} // namespace

void ComparePolicy::allow(DType format) {
  if (format == DType::TFloat32)
    allows_tf32 = true;
  else
    precision = coarser(precision, format);
}

DType ComparePolicy::coarsest_format() const {
  return allows_tf32 ? coarser(precision, DType::TFloat32) : precision;
}

std::vector<std::vector<Assessment>> judge_results(std::span<const ProgramResults> programs,
                                                   const ComparePolicy& policy,
                                                   const MeasureNoise& measure) {
  std::vector<std::vector<Assessor>> assessors(programs.size());
  std::vector<NoiseRequest> requests;
  for (size_t index = 0; index < programs.size(); ++index) {
    std::vector<Assessor>& own = assessors[index];
    for (const ResultPair& pair : programs[index].pairs)
      own.emplace_back(pair, own.size(), policy).judge_without_noise();
    if (programs[index].is_screened && std::ranges::any_of(own, &Assessor::has_gross_error))
      std::ranges::for_each(own, &Assessor::skip_noise);
    NoiseRequest request{index};
    for (size_t k = 0; k < own.size(); ++k)
      if (own[k].needs_noise())
        request.results.push_back(k);
    if (!request.results.empty())
      requests.push_back(std::move(request));
  }

  const auto is_in_doubt = [&](const NoiseRequest& request) {
    return std::ranges::any_of(assessors[request.program], &Assessor::needs_noise);
  };
  for (const PerturbationSize size : kPerturbationSizes) {
    if (std::ranges::none_of(requests, is_in_doubt))
      break;
    const std::vector<NoiseReading> readings = measure(size, requests);
    for (size_t index = 0; index < requests.size(); ++index)
      for (Assessor& assessor : assessors[requests[index].program])
        if (assessor.needs_noise())
          assessor.judge_with_noise(readings[index], size);
  }

  std::vector<std::vector<Assessment>> assessments(programs.size());
  for (size_t index = 0; index < programs.size(); ++index)
    for (Assessor& assessor : assessors[index])
      assessments[index].push_back(std::move(assessor).finish());
  return assessments;
}

Assessment judge_result(const ResultPair& pair, const ComparePolicy& policy) {
  const ProgramResults program{{pair}};
  const auto unmeasurable = [](auto&&...) {
    return std::vector{NoiseReading{.outputs = {Reruns()}, .is_measurable = false}};
  };
  return judge_results({&program, 1}, policy, unmeasurable).front().front();
}

ErrorBound bound_to_save(const ResultPair& pair, size_t position, const ComparePolicy& policy,
                         const std::function<NoiseReading(PerturbationSize)>& measure) {
  const Assessor assessor(pair, position, policy);
  if (assessor.tolerance())
    return ErrorBound::for_tolerance(*assessor.tolerance());
  const ErrorBound bound = assessor.bound(measure(PerturbationSize::Large));
  return bound.limits().strays == 0 ? bound : assessor.bound(measure(PerturbationSize::LargeAgain));
}

} // namespace culpa
