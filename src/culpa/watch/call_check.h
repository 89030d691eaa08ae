#pragma once

#include "culpa/numerics/judge_results.h"
#include "culpa/watch/rerunner.h"

namespace culpa {

/// Judges one call. It costs one pass over the results unless they are in doubt.
class CallCheck {
public:
  using Result = Assessment;

  CallCheck(const Call& call, const Tolerances& tolerances);
  CallCheck(const Call& call, ComparePolicy policy);

  const Call& call() const { return call_; }
  const std::vector<Result>& results() const { return results_; }
  /// The position of the result of most concern. Requires that there is one.
  size_t worst() const;
  Grade grade() const;
  /// Why the call is unchecked, if it is.
  std::string reason() const;

  /// False if noise was needed, and the reference could not be rerun.
  bool has_noise() const { return rerunner_.reading().is_measurable; }

  /// What a result is held to, with its noise measured in full.
  ErrorBound bound(size_t result);
  /// The call's arguments, and what is wrong with it if anything is.
  Finding finding() const;

private:
  /// Whether the reference gives this result too, once its matrices are rounded to TF32.
  bool is_explained_by_tf32(size_t result) const;

  const Call& call_;
  ComparePolicy policy_;
  Rerunner rerunner_;
  std::optional<Call::Failure> failure_;
  std::vector<Result> results_;
};

} // namespace culpa
