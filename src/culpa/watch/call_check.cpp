#include "culpa/watch/call_check.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "culpa/numerics/precision.h"
#include "culpa/reproducer/records.h"
#include "culpa/watch/poison.h"

namespace culpa {
namespace {

double ratio(double error, double bound) { return error == 0 ? 0 : error / bound; }

/// A judgement from the statistics alone, if they show that the result passes. Its scores are upper
/// bounds.
std::optional<Judgement> plain_pass(const Comparison& comparison,
                                    std::optional<Tolerance> tolerance, DType dtype,
                                    DType precision) {
  const bool is_equal = comparison.matches() && comparison.absolute.error == 0;
  Judgement judgement{.relative_error = ratio(comparison.rms_error, comparison.rms_expected)};
  if (is_equal)
    return judgement;

  if (tolerance) {
    const bool zeros_would_fail = comparison.rms_expected * (1 - tolerance->rtol) > tolerance->atol;
    judgement.score = {std::min(1.0, ratio(comparison.rms_error, tolerance->atol)),
                       std::min(1.0, ratio(comparison.absolute.error, tolerance->atol))};
    return comparison.matches() && zeros_would_fail ? std::optional(judgement) : std::nullopt;
  }

  const double largest = comparison.rms_expected * std::sqrt(comparison.elements);
  if (!is_continuous(dtype) || comparison.finite < comparison.elements ||
      largest >= kSentinelMagnitude)
    return std::nullopt;
  // No element's noise is less than the tensor's RMS of half a unit in the last place.
  const double least_noise = comparison.rms_expected * ulp(precision, 1) / 4;
  judgement.score = {ratio(comparison.rms_error, least_noise),
                     ratio(comparison.absolute.error, least_noise)};
  const Score healthy = limits_for(precision).healthy;
  const bool passes = judgement.score.rms <= healthy.rms && judgement.score.worst <= healthy.worst;
  return passes ? std::optional(judgement) : std::nullopt;
}

auto rank(const Judgement& judgement) {
  return std::tuple(judgement.grade, judgement.flaw, judgement.severity(), judgement.score.rms);
}

int64_t count_true(const Tensor& flags) {
  return std::ranges::count_if(flags.bytes(), [](char flag) { return flag != 0; });
}

} // namespace

CallCheck::CallCheck(const Call& call, const Tolerances& tolerances)
    : call_(call), tolerances_(tolerances), failure_(call.failure) {
  if (!failure_ && call.actual.size() != call.expected.size())
    failure_ = {Kind::WrongShape,
                fmt::format("expected {}, got {}", counted(call.expected.size(), "result"),
                            call.actual.size())};
  if (failure_)
    return;
  for (size_t k = 0; k < call.expected.size(); ++k)
    results_.push_back(first_hearing(k));
  settle();
}

DType CallCheck::precision_of(size_t result) const {
  const DType dtype = call_.expected[result].dtype();
  return is_continuous(dtype) ? coarser(call_.precision, dtype) : dtype;
}

CallCheck::Result CallCheck::first_hearing(size_t k) const {
  const Tensor &actual = call_.actual[k], &expected = call_.expected[k];
  if (!same_type(actual, expected))
    return {{.grade = Grade::Fail, .flaw = Flaw::Type}};

  const std::optional<Tolerance> tolerance = tolerances_.of(expected.dtype(), k);
  const Comparison comparison = compare(actual, expected, tolerance.value_or(Tolerance{}));
  Result result{.max_absolute_error = comparison.absolute.error,
                .has_non_finite = comparison.finite < comparison.elements};
  if (const auto pass = plain_pass(comparison, tolerance, expected.dtype(), precision_of(k)))
    result.judgement = *pass;
  else
    result.judgement = judge(actual, expected,
                             tolerance ? ErrorBound::for_tolerance(*tolerance)
                                       : ErrorBound::for_rounding(expected, precision_of(k)));
  if (result.judgement.grade == Grade::Unchecked)
    result.reason = tolerance ? kTooTolerant : kTooNoisy;
  if (result.judgement.grade == Grade::Pass && result.has_non_finite && is_all_nan(expected)) {
    result.judgement.grade = Grade::Unchecked;
    result.reason = kAllNan;
  }
  return result;
}

bool CallCheck::is_open(size_t k) const {
  const Judgement& judgement = results_[k].judgement;
  return judgement.grade >= Grade::Suspect && judgement.flaw != Flaw::Type &&
         !tolerances_.of(call_.expected[k].dtype(), k);
}

void CallCheck::settle() {
  for (const bool is_large : {false, true})
    for (size_t k = 0; k < results_.size(); ++k)
      if (is_open(k) && (!is_large || results_[k].judgement.grade == Grade::Fail)) {
        rerunner(is_large);
        hear_again(k);
      }
}

Rerunner* CallCheck::rerunner(bool is_large) {
  if (!rerunner_ && call_.rerun)
    rerunner_.emplace(call_);
  if (rerunner_ && is_large && !std::exchange(has_large_reruns_, true))
    rerunner_->rerun_large();
  return rerunner_ && rerunner_->is_measurable() ? &*rerunner_ : nullptr;
}

void CallCheck::hear_again(size_t k) {
  const Tensor &actual = call_.actual[k], &expected = call_.expected[k];
  Result& result = results_[k];
  const Rerunner* measured = rerunner(/*is_large=*/false);
  if (measured && measured->reruns(k).small.size() < 2) {
    result.judgement.grade = Grade::Unchecked;
    result.reason = "rounding alone can change its shape";
    return;
  }
  const ErrorBound allowed =
      measured ? ErrorBound::for_rounding(expected, precision_of(k), measured->reruns(k))
               : ErrorBound::for_tolerance(default_tolerance(precision_of(k)));
  const Judgement judgement = judge(actual, expected, allowed);
  // Half a unit in the last place is the least noise there is, so what that allows stands.
  if (measured || judgement.grade < result.judgement.grade || result.judgement.grade == Grade::Fail)
    result.judgement = judgement;
  // To be closer to the truth than the reference is no fault.
  if (const std::optional<Tensor> precise = measured ? measured->precise(k) : std::nullopt;
      precise && result.judgement.grade >= Grade::Suspect)
    if (const Judgement other = judge(actual, *precise, allowed); other.grade < judgement.grade)
      result.judgement = other;
  result.reason = result.judgement.grade == Grade::Unchecked ? kTooNoisy : "";
}

ErrorBound CallCheck::bound(size_t k) {
  const Tensor& expected = call_.expected[k];
  if (const std::optional<Tolerance> tolerance = tolerances_.of(expected.dtype(), k))
    return ErrorBound::for_tolerance(*tolerance);
  if (const Rerunner* measured = rerunner(/*is_large=*/true))
    return ErrorBound::for_rounding(expected, precision_of(k), measured->reruns(k));
  return ErrorBound::for_tolerance(default_tolerance(precision_of(k)));
}

size_t CallCheck::worst() const {
  const auto found = std::ranges::max_element(
      results_, {}, [](const Result& result) { return rank(result.judgement); });
  return found - results_.begin();
}

Grade CallCheck::grade() const {
  if (failure_)
    return Grade::Fail;
  return results_.empty() ? Grade::Unchecked : results_[worst()].judgement.grade;
}

std::string CallCheck::reason() const {
  return results_.empty() ? "it gives no tensor to compare" : results_[worst()].reason;
}

Finding CallCheck::finding() const {
  Finding finding{.blame = Blame::Target};
  NodeRecord& node =
      finding.nodes.emplace_back(NodeRecord{call_.name, call_.op.empty() ? call_.name : call_.op,
                                            call_.arguments, call_.source, call_.number});
  for (const Tensor& input : call_.inputs)
    node.inputs.push_back(describe(input));
  for (const Tensor& output : call_.expected)
    node.outputs.push_back(describe(output));
  if (failure_) {
    finding.kind = failure_->kind;
    finding.message = failure_->message;
  }
  if (failure_ || grade() < Grade::Suspect)
    return finding;

  const size_t k = worst();
  const Tensor &actual = call_.actual[k], &expected = call_.expected[k];
  const Judgement& judgement = results_[k].judgement;
  finding.kind = kind_of(judgement.flaw);
  finding.mismatch = record(call_.label(k), actual, expected, judgement);
  if (judgement.flaw == Flaw::Type)
    return finding;

  const int64_t unwritten = k < call_.poisoned.size() && call_.poisoned[k]
                                ? count_true(unwritten_elements(actual, expected))
                                : 0;
  // A wrong byte equals the poison now and then by chance.
  if (unwritten > (item_size(actual.dtype()) > 1 ? 0 : judgement.mismatches / 2)) {
    finding.kind = Kind::Unwritten;
    finding.notes.push_back(
        fmt::format("It left {} of {} unwritten.", counted(unwritten, "element"), call_.label(k)));
  }
  if (const std::optional<Tolerance> tolerance = tolerances_.of(expected.dtype(), k))
    finding.notes.push_back(
        fmt::format("The tolerance is rtol={:g}, atol={:g}.", tolerance->rtol, tolerance->atol));
  else if (!rerunner_ || !rerunner_->is_measurable())
    finding.notes.emplace_back(
        "The reference could not be rerun, so the tolerance is torch.testing's default.");
  return finding;
}

} // namespace culpa
