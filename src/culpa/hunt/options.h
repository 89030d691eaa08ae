#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "culpa/backend/backend.h"
#include "culpa/numerics/tolerances.h"

namespace culpa {

/// How to make inputs when none are given. An empty name stands for every input.
struct InputOptions {
  struct Range {
    double low = 0;
    double high = 0;
  };

  std::map<std::string, Shape> shapes;
  std::map<std::string, Range> ranges;
  uint64_t seed = 1;
  size_t iterations = 1;
};

/// How far the target is taken.
enum class Depth : uint8_t { Compile, Run, Compare };

struct HuntOptions {
  Spec target;
  std::optional<Spec> reference;
  Tolerances tolerances;
  InputOptions inputs;

  /// If false, only locate the culprits: name no pass, and try no workaround.
  bool explain = true;
  Depth depth = Depth::Compare;
  /// If not zero, the target is never given more nodes than this as one piece.
  size_t largest_piece = 0;
  /// The number of the first culprit's folder.
  size_t first_culprit = 1;
  /// For one compile or run on the target. Zero scales it from the reference's time.
  double timeout = 0;
  /// For the target's process. Zero is most of the machine's.
  size_t max_memory = 0;
  /// How many programs the target may hold at once. Zero leaves that to `Prober::jobs_for`.
  size_t jobs = 0;
  /// How often a model that passes is compiled and run, each time in a fresh process, before it is
  /// believed. Zero is the default for the kind of back end.
  size_t attempts = 0;
  bool anonymize = false;
  /// Where probes are remembered. If empty, they are not.
  std::filesystem::path cache;
  /// A hash of those of the user's options that can change the outcome of a probe.
  std::string cache_key;
  /// Where reproducers are written, and where the user will find them. If empty, none are.
  std::filesystem::path staging;
  std::filesystem::path out;

  Budget target_limits() const { return {timeout, timeout, max_memory}; }
};

} // namespace culpa
