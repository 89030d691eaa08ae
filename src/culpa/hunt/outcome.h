#pragma once

#include <algorithm>

#include "culpa/numerics/judge_results.h"
#include "culpa/reproducer/records.h"

namespace culpa {

/// How one output of a cut was judged.
struct Evidence : Assessment {
  ValueId value = 0;
  /// Unset if it could not be compared.
  std::optional<Tensor> actual;
  /// One side or the other could not hand it over.
  bool is_missing = false;
};

/// What came of running one cut on a back end.
struct Outcome {
  /// That of its worst output. A fault fails, unless the back end merely could not tell.
  Grade grade = Grade::Pass;
  std::optional<Fault> fault;
  /// Why it is unchecked, if it is.
  std::string reason;
  /// The call that it is from, counted from 1.
  size_t call = 1;

  // Of its worst output.
  Flaw flaw = Flaw::Value;
  Score score;
  double severity = 0;
  double relative_error = 0;

  /// That of the least closely checked output that passes.
  double sensitivity = 0;
  /// No output fails, and each has at least half of its digits right.
  bool is_clearly_right = false;
  /// The outputs that fail.
  std::vector<ValueId> wrong;
  /// One for each output. The cache does not keep this.
  std::vector<Evidence> evidence;

  static Outcome of(const Fault& fault) {
    if (fault.cause == Fault::Cause::Skipped)
      return {.grade = Grade::Unchecked, .fault = fault, .reason = fault.message};
    return {.grade = Grade::Fail, .fault = fault};
  }
  static Outcome unchecked(std::string reason) {
    return {.grade = Grade::Unchecked, .reason = std::move(reason)};
  }

  bool fails() const { return grade == Grade::Fail; }
  bool has_wrong_results() const { return fails() && !fault; }
  bool is_hang() const { return fault && fault->cause == Fault::Cause::Timeout; }
  bool is_out_of_memory() const { return fault && fault->cause == Fault::Cause::Memory; }
  /// It ran, was compared, and does not fail.
  bool passes() const { return grade == Grade::Pass || grade == Grade::Suspect; }

  /// Null if there is no evidence.
  const Evidence* worst() const {
    const auto rank = [](const Evidence& each) { return each.judgement.rank(); };
    return evidence.empty() ? nullptr : &*std::ranges::max_element(evidence, {}, rank);
  }
};

/// The kind of a failure of `node_count` nodes.
inline Kind kind_of(const Outcome& outcome, size_t node_count) {
  return outcome.fault ? kind_of(*outcome.fault, node_count) : kind_of(outcome.flaw);
}

} // namespace culpa
