#include "culpa/hunt/noise_memo.h"

#include <algorithm>

namespace culpa {
namespace {

/// Enough for a model, the model without its culprits, a culprit, and a few probes between them.
constexpr size_t kMostEntries = 8;

bool perturb_alike(const ComparePolicy& a, const ComparePolicy& b) {
  return a.precision == b.precision && a.allows_quantised_inputs == b.allows_quantised_inputs &&
         a.allows_tf32 == b.allows_tf32 && a.weighted_bits == b.weighted_bits &&
         a.quantises_values == b.quantises_values;
}

} // namespace

std::shared_ptr<NoiseMemo::Readings> NoiseMemo::readings_of(const Cut& cut,
                                                            const ComparePolicy& policy) {
  const std::scoped_lock lock(mutex_);
  entries_.remove_if([](const Entry& each) { return each.values.expired(); });
  const auto known = std::ranges::find_if(entries_, [&](const Entry& each) {
    return each.values.lock() == cut.values && each.cut.dynamic == cut.dynamic &&
           each.cut.nodes == cut.nodes && each.cut.outputs == cut.outputs &&
           perturb_alike(each.policy, policy);
  });
  if (known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
  } else {
    entries_.push_front({cut.values, cut, policy, std::make_shared<Readings>()});
    entries_.front().cut.values = nullptr;
    if (entries_.size() > kMostEntries)
      entries_.pop_back();
  }
  return entries_.front().readings;
}

} // namespace culpa
