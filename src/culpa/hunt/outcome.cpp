#include "culpa/hunt/outcome.h"

#include <algorithm>
#include <array>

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
  const auto rank = [](const Evidence& each) {
    return std::tuple(each.judgement.grade, each.judgement.flaw, each.judgement.severity());
  };
  return evidence.empty() ? nullptr : &*std::ranges::max_element(evidence, {}, rank);
}

bool means_unsupported(const Fault& fault) {
  static constexpr std::array kPhrases = {
      "not_implemented",   "notimplemented",     "not implemented",   "not supported",
      "unsupported",       "no conversion rule", "not a registered",  "no op registered",
      "no implementation", "'torch.operator'",   "lowering not found"};
  const std::string message = lower_case(fault.message);
  return fault.cause == Fault::Cause::Exception &&
         std::ranges::any_of(kPhrases,
                             [&](const char* phrase) { return contains(message, phrase); });
}

Kind kind_of(const Outcome& outcome, size_t node_count) {
  if (!outcome.fault)
    return std::array{Kind::WrongValue, Kind::Nan, Kind::WrongShape}.at(
        static_cast<size_t>(outcome.flaw));
  switch (outcome.fault->cause) {
  case Fault::Cause::Exception:
    // Ops that are supported one by one, and not together, were turned into another by a bug.
    if (node_count == 1 && means_unsupported(*outcome.fault))
      return Kind::Unsupported;
    return outcome.fault->phase == Fault::Phase::Compile ? Kind::CompileError : Kind::Crash;
  case Fault::Cause::Crash:
    return Kind::Crash;
  case Fault::Cause::Timeout:
    return Kind::Timeout;
  case Fault::Cause::Memory:
    return Kind::Memory;
  case Fault::Cause::Rejected:
  case Fault::Cause::Skipped:
    break;
  }
  return Kind::WrongValue;
}

} // namespace culpa
