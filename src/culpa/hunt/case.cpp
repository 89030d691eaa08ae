#include "culpa/hunt/case.h"

#include <fmt/core.h>

#include "culpa/hunt/records.h"
#include "culpa/hunt/signature.h"
#include "culpa/hunt/steadiness.h"

namespace culpa {

std::optional<Case> confirm(const Prober& prober, const Cut& cut, size_t attempts) {
  const std::optional<Cut> alone = prober.reference->recompute(*prober.model, cut);
  if (!alone)
    return std::nullopt;
  Prober fresh = prober.fresh();
  const Steadiness steadiness = fresh.attempts > 1 ? measure_steadiness(fresh, *alone)
                                                   : retry_failure(fresh, *alone, attempts);
  if (!steadiness.failure)
    return std::nullopt;

  fresh.calls = fresh.attempts = 1;
  steadiness.equip(fresh);
  const Outcome& outcome = *steadiness.failure;
  Finding finding = finding_of(fresh.graph(), *alone, outcome);
  finding.flaky = steadiness.flaky;
  const std::string family =
      fmt::format("{} {} {}", name_of(finding.kind), ops_of(fresh.graph(), *alone),
                  Signatures(fresh.graph()).of(outcome));
  return Case{std::move(fresh), *alone, outcome, std::move(finding), family};
}

std::optional<Case> confirm_erratic(const Prober& prober, const Cut& cut) {
  Prober insistent = prober;
  insistent.attempts = std::max(prober.attempts, kConfirmations);
  const size_t compiles_before = prober.context->compiles;
  std::optional<Case> confirmed = confirm(insistent, cut, kConfirmations);
  if (confirmed && !confirmed->finding.flaky) {
    const size_t attempts = prober.context->compiles - compiles_before;
    confirmed->finding.flaky = {attempts, attempts};
    confirmed->prober.attempts = kConfirmations;
  }
  return confirmed;
}

} // namespace culpa
