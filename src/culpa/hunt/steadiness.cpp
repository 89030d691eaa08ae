#include "culpa/hunt/steadiness.h"

#include <algorithm>
#include <cmath>

#include "culpa/support/cancellation.h"

namespace culpa {
namespace {

constexpr size_t kFewestAttempts = 3;
constexpr size_t kRateAttempts = 12;
constexpr double kRateSeconds = 30;
constexpr size_t kMostAttempts = 40;
/// The most that is spent on one piece that does not fail.
constexpr double kPassSeconds = 12;
/// The chance, at most, of taking a flaky failure for a pass.
constexpr double kMissRate = 0.002;
constexpr double kRetrySeconds = 2;
/// These miss a failure that shows in one process in three once in 650 hunts.
constexpr size_t kPassAttempts = 16;

Prober single_attempt(const Prober& prober) {
  Prober once = prober.fresh();
  once.attempts = 1;
  return once;
}

} // namespace

void Steadiness::equip(Prober& prober) const {
  prober.calls = std::max(prober.calls, call);
  if (!flaky)
    return;
  // The measured rate may be lucky, so it is shaded.
  const double rate = static_cast<double>(std::max<size_t>(flaky->failures, 1)) /
                      static_cast<double>(flaky->attempts + 6);
  const auto needed = static_cast<size_t>(std::ceil(std::log(kMissRate) / std::log1p(-rate)));
  const auto affordable = static_cast<size_t>(
      std::clamp<double>(kPassSeconds / seconds_each, kFewestAttempts, kMostAttempts));
  prober.attempts = std::max(prober.attempts, std::min(needed, affordable));
}

Steadiness measure_steadiness(const Prober& prober, const Cut& cut) {
  const Prober once = single_attempt(prober);
  Steadiness steadiness;
  size_t attempts = 0, failures = 0, on_first_call = 0;
  const Clock::time_point start = Clock::now();
  const auto goes_on = [&] {
    if (attempts >= kFewestAttempts &&
        seconds_since(start) > (failures > 0 ? kRateSeconds : kPassSeconds))
      return false;
    return attempts < (failures > 0 ? kRateAttempts : kMostAttempts);
  };
  for (; goes_on(); ++attempts) {
    Outcome outcome = once.probe(cut);
    if (!outcome.fails())
      continue;
    ++failures;
    on_first_call += outcome.call == 1;
    if (!steadiness.failure || outcome.call < steadiness.failure->call)
      steadiness.failure = std::move(outcome);
  }
  steadiness.seconds_each = seconds_since(start) / static_cast<double>(attempts);
  steadiness.call = steadiness.failure ? steadiness.failure->call : 1;
  if (on_first_call > 0)
    failures = on_first_call;
  if (failures < attempts)
    steadiness.flaky = {failures, attempts};
  return steadiness;
}

Steadiness retry_failure(const Prober& prober, const Cut& cut, size_t attempts) {
  const Prober once = single_attempt(prober);
  const Clock::time_point start = Clock::now();
  Steadiness steadiness;
  for (size_t done = 0; done < attempts && (done == 0 || seconds_since(start) < kRetrySeconds);
       ++done) {
    Outcome outcome = once.probe(cut);
    if (!outcome.fails() || (done > 0 && outcome.call != steadiness.call))
      return measure_steadiness(prober, cut);
    steadiness.call = outcome.call;
    steadiness.failure = std::move(outcome);
    if (steadiness.failure->is_hang())
      break;
  }
  return steadiness;
}

std::optional<Outcome> retry_pass(const Prober& prober, const Cut& cut, double seconds_each,
                                  double seconds) {
  const Prober once = single_attempt(prober);
  const Clock::time_point start = Clock::now();
  for (size_t done = 1; done < kPassAttempts && seconds_since(start) + seconds_each < seconds;
       ++done)
    if (Outcome outcome = once.probe(cut); outcome.fails())
      return outcome;
  return std::nullopt;
}

} // namespace culpa
