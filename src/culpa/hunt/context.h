#pragma once

#include <atomic>
#include <shared_mutex>
#include <string_view>

#include "culpa/backend/backend.h"
#include "culpa/hunt/options.h"

namespace culpa {

struct Case;

/// Is told how a hunt is going. It may be called from several threads.
class Progress {
public:
  virtual ~Progress() = default;

  /// A stage of about `steps` compiles begins; zero if that is unknown.
  virtual void begin(std::string_view /*stage*/, size_t /*steps*/ = 0) {}
  /// Something that the user should read, and that a progress bar must not overwrite.
  virtual void say(std::string_view /*text*/) {}
  /// The target has compiled and run once more.
  virtual void advance() {}
  virtual void found(const Case& /*culprit*/) {}
};

/// What every part of one hunt shares.
struct HuntContext {
  const HuntOptions& options;
  Backends& backends;
  Progress& progress;

  /// The target's compiles: all, those spent on locating culprits, and those from the cache.
  std::atomic<size_t> compiles = 0;
  std::atomic<size_t> locating_compiles = 0;
  std::atomic<size_t> cached_compiles = 0;
  /// Probes share it, but for one that is to have all memory to itself.
  std::shared_mutex memory_use;

  /// The most that the tensors of one program may take. A back end needs a few times as much.
  size_t batch_bytes() const {
    constexpr size_t kMost = size_t{512} << 20;
    return options.max_memory > 0 ? std::min(kMost, options.max_memory / 8) : kMost;
  }
};

} // namespace culpa
