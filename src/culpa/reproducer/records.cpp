#include "culpa/reproducer/records.h"

#include <algorithm>
#include <array>

#include "culpa/reproducer/picture.h"
#include "culpa/tensor/elements.h"

namespace culpa {

BackendRecord record(const BackendInfo& info) {
  return {.name = info.spec.name,
          .version = info.version,
          .spec = info.spec.shown().text(),
          .precision = std::string(info.precision ? name_of(*info.precision) : ""),
          .title = info.title};
}

Mismatch record(std::string name, const Tensor& actual, const Tensor& expected,
                const Judgement& judgement) {
  Mismatch mismatch{std::move(name), describe(expected), describe(actual)};
  if (!same_type(actual, expected))
    return mismatch;
  const Comparison comparison = compare(actual, expected, {});
  mismatch.elements = expected.size();
  mismatch.mismatches = judgement.mismatches;
  mismatch.non_finite_disagreements =
      comparison.nan_disagreements + comparison.infinity_disagreements;
  if (expected.dtype() != DType::String) {
    mismatch.max_absolute_error = comparison.absolute.error;
    mismatch.relative_rms_error = judgement.relative_error;
  }
  mismatch.rms_score = judgement.score.rms;
  mismatch.worst_score = judgement.score.worst;
  mismatch.rms_limit = judgement.limits.failing.rms;
  mismatch.worst_limit = judgement.limits.failing.worst;
  if (judgement.common_factor != 0)
    mismatch.common_factor = 1 + judgement.common_factor;
  for (const int64_t index : judgement.worst)
    mismatch.worst.push_back({unravel(index, expected.shape()), format_element(expected, index),
                              format_element(actual, index)});
  mismatch.picture = picture_of(actual, expected, judgement.worst);
  return mismatch;
}

Kind kind_of(Flaw flaw) {
  return std::array{Kind::WrongValue, Kind::Nan, Kind::WrongShape}.at(static_cast<size_t>(flaw));
}

Kind kind_of(const Fault& fault, size_t node_count) {
  switch (fault.cause) {
  case Fault::Cause::Exception:
    // Ops that are supported one by one, and not together, were turned into another by a bug.
    if (node_count == 1 && means_unsupported(fault))
      return Kind::Unsupported;
    return fault.phase == Fault::Phase::Compile ? Kind::CompileError : Kind::Crash;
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

bool means_unsupported(const Fault& fault) {
  // The wordings that many tools share. A back end recognises its own, and sets `is_unsupported`.
  static constexpr std::array kPhrases = {"not_implemented",   "notimplemented",  "not implemented",
                                          "no implementation", "not supported",   "unsupported",
                                          "not a registered",  "no op registered"};
  const std::string message = lower_case(fault.message);
  const auto is_said = [&](const char* phrase) { return contains(message, phrase); };
  return fault.cause == Fault::Cause::Exception &&
         (fault.is_unsupported || std::ranges::any_of(kPhrases, is_said));
}

} // namespace culpa
