#pragma once

#include "culpa/numerics/judge.h"
#include "culpa/numerics/tolerances.h"
#include "culpa/watch/rerunner.h"

namespace culpa {

/// The verdict on one call. It costs one pass over the results unless they are in doubt.
class CallCheck {
public:
  struct Result {
    Judgement judgement;
    /// Why it is unchecked, if it is.
    std::string reason;
    double max_absolute_error = 0;
    /// Whether either side holds a NaN or an infinity.
    bool has_non_finite = false;
  };

  CallCheck(const Call& call, const Tolerances& tolerances);

  const Call& call() const { return call_; }
  const std::vector<Result>& results() const { return results_; }
  /// The position of the result of most concern. Requires that there is one.
  size_t worst() const;
  Grade grade() const;
  /// Why the call is unchecked, if it is.
  std::string reason() const;

  /// What a result is held to, with its noise measured in full.
  ErrorBound bound(size_t result);
  /// The call's arguments, and what is wrong with it if anything is.
  Finding finding() const;

private:
  DType precision_of(size_t result) const;
  Result first_hearing(size_t result) const;
  void hear_again(size_t result);
  void settle();
  Rerunner* rerunner(bool is_large);
  bool is_open(size_t result) const;

  const Call& call_;
  const Tolerances& tolerances_;
  std::optional<Call::Failure> failure_;
  std::vector<Result> results_;
  std::optional<Rerunner> rerunner_;
  bool has_large_reruns_ = false;
};

} // namespace culpa
