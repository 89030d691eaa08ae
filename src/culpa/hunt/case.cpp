#include "culpa/hunt/case.h"

#include <fmt/core.h>

#include "culpa/hunt/records.h"
#include "culpa/hunt/signature.h"

namespace culpa {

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
