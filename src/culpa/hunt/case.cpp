#include "culpa/hunt/case.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>

#include "culpa/hunt/records.h"
#include "culpa/hunt/signature.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/parallel.h"

namespace culpa {
namespace {

constexpr size_t kRateAttempts = 12;
/// Each of these costs the whole timeout.
constexpr size_t kHangRateAttempts = 3;
/// These miss a failure that shows one time in three once in 3,000 tries.
constexpr size_t kAttemptsToSeeAgain = 20;

/// The chance, at most, that one probe takes a flaky failure for a pass.
constexpr double kMissRate = 0.002;
constexpr size_t kMostAttemptsPerProbe = 24;
/// A measured rate may be too high by luck, so it is lowered as if so many more runs had passed.
constexpr size_t kAssumedPasses = 6;

constexpr size_t kPassAttempts = 2;
/// A vendor's own tool is the likeliest to be flaky.
constexpr size_t kCommandPassAttempts = 8;

Prober single_attempt(const Prober& prober) {
  Prober once = prober.fresh();
  once.retry.attempts = 1;
  return once;
}

size_t attempts_wanted(const FailureRate& rate) {
  if (!rate.failure)
    return kAttemptsToSeeAgain;
  return rate.failure->is_hang() ? kHangRateAttempts : kRateAttempts;
}

/// A back end does not lack an op only now and then, and a hang is too slow to repeat.
bool is_worth_repeating(const Outcome& failure) {
  return !failure.is_hang() && !(failure.fault && means_unsupported(*failure.fault));
}

} // namespace

RetryPolicy FailureRate::retry_policy() const {
  RetryPolicy policy{.calls = failure ? failure->call : 1};
  if (is_flaky()) {
    const double rate = static_cast<double>(std::max<size_t>(failures, 1)) /
                        static_cast<double>(attempts + kAssumedPasses);
    const auto needed = static_cast<size_t>(std::ceil(std::log(kMissRate) / std::log1p(-rate)));
    policy.attempts = std::min(needed, kMostAttemptsPerProbe);
  }
  return policy;
}

FailureRate measure_failure_rate(const Prober& prober, const Cut& cut) {
  const Prober once = single_attempt(prober);
  FailureRate rate;
  size_t on_first_call = 0;
  for (; rate.attempts < attempts_wanted(rate); ++rate.attempts) {
    Outcome outcome = once.probe(cut);
    if (!outcome.fails())
      continue;
    ++rate.failures;
    on_first_call += outcome.call == 1;
    if (!rate.failure || outcome.call < rate.failure->call)
      rate.failure = std::move(outcome);
  }
  // Later probes will make only one call, so that is the rate that matters.
  if (on_first_call > 0)
    rate.failures = on_first_call;
  return rate;
}

FailureRate repeat_failure(const Prober& prober, const Cut& cut, size_t attempts) {
  const Prober once = single_attempt(prober);
  FailureRate rate;
  while (rate.attempts < attempts && (!rate.failure || is_worth_repeating(*rate.failure))) {
    // The first is made alone, since it shows whether others are wanted.
    std::vector<Outcome> outcomes(
        rate.failure ? std::min(attempts - rate.attempts, prober.jobs_for(cut)) : 1);
    parallel_for(outcomes.size(), outcomes.size(),
                 [&](size_t k) { outcomes[k] = once.probe(cut); });
    for (Outcome& outcome : outcomes) {
      if (!outcome.fails() || (rate.failure && outcome.call != rate.failure->call))
        return measure_failure_rate(prober, cut);
      rate.failure = std::move(outcome);
      rate.failures = ++rate.attempts;
    }
  }
  return rate;
}

size_t attempts_for_a_pass(const Prober& prober) {
  if (const size_t asked = prober.context->options.attempts; asked > 0)
    return asked;
  return prober.backend->info().is_command ? kCommandPassAttempts : kPassAttempts;
}

std::optional<Case> confirm(const Prober& prober, const Cut& cut, size_t attempts) {
  const std::optional<Cut> alone = prober.reference->recompute(*prober.model, cut);
  if (!alone)
    return std::nullopt;
  const FailureRate rate = prober.retry.attempts > 1 ? measure_failure_rate(prober, *alone)
                                                     : repeat_failure(prober, *alone, attempts);
  if (!rate.failure)
    return std::nullopt;

  const Graph& graph = prober.graph();
  Case culprit{prober.fresh(), *alone, *rate.failure, finding_of(graph, *alone, *rate.failure),
               rate};
  culprit.prober.retry = rate.retry_policy();
  if (rate.is_flaky())
    culprit.finding.flaky = {rate.failures, rate.attempts};
  if (prober.calls_earlier(*alone)) {
    ++culprit.finding.call;
    culprit.finding.notes.emplace_back(
        "The first call has other inputs. The program keeps something from it that it should not.");
  } else {
    culprit.prober.earlier = nullptr;
  }
  culprit.group = fmt::format("{} {} {}", name_of(culprit.finding.kind), ops_of(graph, *alone),
                              Signatures(graph).of(culprit.outcome));
  return culprit;
}

std::optional<Case> confirm_as_flaky(const Prober& prober, const Cut& cut) {
  constexpr RetryPolicy kInsistent{.attempts = kConfirmations};
  Prober insistent = prober;
  insistent.retry.raise_to(kInsistent);
  std::optional<Case> culprit = confirm(insistent, cut, kConfirmations);
  if (culprit) {
    culprit->finding.flaky = {culprit->rate.failures, culprit->rate.attempts};
    culprit->prober.retry.raise_to(kInsistent);
  }
  return culprit;
}

} // namespace culpa
