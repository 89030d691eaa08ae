#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "culpa/backend/spec.h"
#include "culpa/verdict/tolerances.h"

namespace culpa {

/// How to make inputs when none are given. An empty name stands for every input.
struct InputRecipe {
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
  InputRecipe recipe;
  /// If false, only give the verdict and a row per node.
  bool search = true;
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
  size_t jobs = 1;
  /// Whether the reference may work while the target does.
  bool overlaps = true;
  bool anonymize = false;
  /// Where probes are remembered. If empty, they are not.
  std::filesystem::path cache;
  /// Where reproducers are written, and where the user will find them. If empty, none are.
  std::filesystem::path staging;
  std::filesystem::path out;
};

} // namespace culpa
