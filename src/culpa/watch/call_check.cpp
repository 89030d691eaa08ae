#include "culpa/watch/call_check.h"

#include <algorithm>

#include <fmt/core.h>

#include "culpa/numerics/precision.h"
#include "culpa/numerics/tf32.h"
#include "culpa/reproducer/records.h"
#include "culpa/watch/open_ops.h"
#include "culpa/watch/poison.h"

namespace culpa {

namespace {

/// The coarsest format in a call. A kernel may round to that of any input on its way.
DType precision_of(const Call& call) {
  DType precision = call.precision;
  for (const Tensor& input : call.inputs)
    if (is_continuous(input.dtype()))
      precision = coarser(precision, input.dtype());
  return precision;
}

} // namespace

CallCheck::CallCheck(const Call& call, const Tolerances& tolerances)
    : CallCheck(call, ComparePolicy::for_call(precision_of(call), tolerances)) {}

CallCheck::CallCheck(const Call& call, ComparePolicy policy)
    : call_(call), policy_(std::move(policy)), rerunner_(call), failure_(call.failure) {
  if (!failure_ && call.actual.size() != call.expected.size())
    failure_ = {Kind::WrongShape,
                fmt::format("expected {}, got {}", counted(call.expected.size(), "result"),
                            call.actual.size())};
  if (failure_)
    return;
  ProgramResults program;
  for (size_t k = 0; k < call.expected.size(); ++k)
    program.pairs.push_back({&call.actual[k], &call.expected[k]});
  const auto measure = [&](PerturbationSize size, std::span<const NoiseRequest> /*requests*/) {
    return std::vector{rerunner_.measure(size)};
  };
  const auto judge_all = [&](const ProgramResults& given) -> std::vector<Result> {
    return std::move(judge_results({&given, 1}, policy_, measure).front());
  };
  results_ = judge_all(program);
  if (any_in_doubt(results_))
    allow_for(open_ops_in(call), program, judge_all, results_);
}

ErrorBound CallCheck::bound(size_t result) {
  return bound_to_save({.expected = &call_.expected[result]}, result, policy_,
                       [&](PerturbationSize size) { return rerunner_.measure(size); });
}

size_t CallCheck::worst() const {
  const auto found = std::ranges::max_element(
      results_, {}, [](const Result& result) { return result.judgement.rank(); });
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

bool CallCheck::is_explained_by_tf32(size_t result) const {
  constexpr double kLargestTf32Error = 0.05;
  const Result& judged = results_[result];
  if (!call_.rerun || !judged.bound || !(judged.judgement.relative_error < kLargestTf32Error) ||
      mantissa_bits(policy_.precision) < mantissa_bits(DType::Float32) ||
      std::ranges::count_if(call_.inputs, is_float32_matrix) < 2)
    return false;
  return std::ranges::any_of(kTf32Roundings, [&](Tf32Rounding rounding) {
    std::vector<Tensor> inputs = call_.inputs;
    for (Tensor& input : inputs)
      if (is_float32_matrix(input))
        input = rounded_to_tf32(input, rounding);
    const std::optional<std::vector<Tensor>> rerun = call_.rerun(inputs);
    return rerun && result < rerun->size() &&
           judge(call_.actual[result], (*rerun)[result], *judged.bound).grade == Grade::Pass;
  });
}

Finding CallCheck::finding() const {
  Finding finding{.blame = Blame::Target};
  NodeRecord& node =
      finding.nodes.emplace_back(NodeRecord{call_.name, call_.op.empty() ? call_.name : call_.op,
                                            call_.arguments, call_.source, call_.number});
  node.module = call_.module;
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

  const bool was_poisoned = k < call_.poisoned.size() && call_.poisoned[k];
  const int64_t unwritten = was_poisoned ? count_unwritten(actual, expected) : 0;
  // A wrong byte equals the poison now and then by chance.
  if (unwritten > (item_size(actual.dtype()) > 1 ? 0 : judgement.mismatches / 2)) {
    finding.kind = Kind::Unwritten;
    finding.notes.push_back(
        fmt::format("It left {} of {} unwritten.", counted(unwritten, "element"), call_.label(k)));
  }
  if (finding.kind == Kind::WrongValue && is_explained_by_tf32(k)) {
    finding.kind = Kind::Precision;
    finding.notes.emplace_back("It is the reference's result on matrices that are rounded to TF32. "
                               "If TF32 is intended, declare it with the option precision=tf32.");
  }
  if (const std::optional<Tolerance> tolerance = policy_.tolerances.of(expected.dtype(), k))
    finding.notes.push_back(
        fmt::format("The tolerance is rtol={:g}, atol={:g}.", tolerance->rtol, tolerance->atol));
  else if (!rerunner_.reading().is_measurable)
    finding.notes.emplace_back(
        "The reference could not be rerun, so the tolerance is torch.testing's default.");
  return finding;
}

} // namespace culpa
