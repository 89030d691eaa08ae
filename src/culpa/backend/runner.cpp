#include "culpa/backend/runner.h"

#include <algorithm>

#include "culpa/support/machine.h"

namespace culpa {
namespace {

// The defaults are generous, since a false accusation is worse than a wait.

/// For a compile or a run where no earlier run says how long it should take.
constexpr double kUnmeasuredSeconds = 3600;
constexpr double kCompileSeconds = 120;
constexpr double kCompileSecondsPerNode = 1;
constexpr double kLongestOracleCompile = 180;
constexpr double kRunSeconds = 10;
/// A user's own tool may compile each time that it runs.
constexpr double kExternalRunSeconds = 30;
/// An untuned kernel can be a hundred times slower than the reference's.
constexpr double kMostSlowdown = 300;
/// On new values, a piece that holds a loop may never end, even on the reference.
constexpr double kReferenceRunSeconds = 60;
constexpr double kMostReferenceSlowdown = 100;

Budget default_times(Runner::Role role, bool is_external, Workload workload) {
  const double pace = workload.reference_seconds;
  if (pace == 0)
    return {kUnmeasuredSeconds, kUnmeasuredSeconds};
  if (role == Runner::Role::Reference)
    return {kUnmeasuredSeconds, kReferenceRunSeconds + kMostReferenceSlowdown * pace};
  const double compile =
      kCompileSeconds + kCompileSecondsPerNode * static_cast<double>(workload.nodes);
  return {role == Runner::Role::Oracle ? std::min(compile, kLongestOracleCompile) : compile,
          (is_external ? kExternalRunSeconds : kRunSeconds) + kMostSlowdown * pace};
}

} // namespace

Budget Runner::budget(Workload workload) const {
  const Budget usual = default_times(role_, info().is_external, workload);
  return {limits_.compile_seconds > 0 ? limits_.compile_seconds : usual.compile_seconds,
          limits_.run_seconds > 0 ? limits_.run_seconds : usual.run_seconds,
          memory_limit(workload.memory_bytes > 0 ? workload.memory_bytes : limits_.memory_bytes)};
}

} // namespace culpa
