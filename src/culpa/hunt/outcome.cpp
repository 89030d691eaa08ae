#include "culpa/hunt/outcome.h"

#include <algorithm>

namespace culpa {

Outcome Outcome::of(const Fault& fault) {
  if (fault.cause == Fault::Cause::Skipped)
    return {.grade = Grade::Unchecked, .fault = fault, .reason = fault.message};
  return {.grade = Grade::Fail, .fault = fault};
}

Outcome Outcome::unchecked(std::string reason) {
  return {.grade = Grade::Unchecked, .reason = std::move(reason)};
}

const Evidence* Outcome::worst() const {
  const auto rank = [](const Evidence& each) { return each.judgement.rank(); };
  return evidence.empty() ? nullptr : &*std::ranges::max_element(evidence, {}, rank);
}

Kind kind_of(const Outcome& outcome, size_t node_count) {
  return outcome.fault ? kind_of(*outcome.fault, node_count) : kind_of(outcome.flaw);
}

} // namespace culpa
