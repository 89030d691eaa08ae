#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

/// The one rule from what a job found to its verdict. It fails on a culprit, or on a failure that
/// no culprit explains. It passes only if it ran to its end and checked all that it had to.
inline Verdict verdict_of(const Report& report) {
  if (!report.culprits.empty() || report.has_unexplained_failure)
    return Verdict::Fail;
  return report.has_enough_evidence && report.stopped.empty() ? Verdict::Pass
                                                              : Verdict::Inconclusive;
}

/// What the parts of a job are merged into. So far no evidence is missing.
inline Report report_on_no_parts() { return {.has_enough_evidence = true}; }

} // namespace culpa
