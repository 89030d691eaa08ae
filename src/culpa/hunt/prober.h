#pragma once

#include <algorithm>
#include <span>

#include "culpa/hunt/context.h"
#include "culpa/hunt/judge_outputs.h"
#include "culpa/hunt/probe_cache.h"

namespace culpa {

/// How hard a probe tries to see a failure that does not show at once.
struct RetryPolicy {
  /// Each compiled program is run this many times.
  size_t calls = 1;
  /// A probe passes only if it does so in this many fresh processes.
  size_t attempts = 1;

  void raise_to(RetryPolicy other) {
    calls = std::max(calls, other.calls);
    attempts = std::max(attempts, other.attempts);
  }
};

/// Runs cuts of one model on a back end, and judges them against the reference. A prober is a small
/// value: to probe in another way, copy it and change a field.
struct Prober {
  /// What its compiles count as.
  enum class Purpose : uint8_t { Locating, Confirming, SecondOpinion };

  Prober(HuntContext& in_context, std::shared_ptr<const Model> of_model,
         std::shared_ptr<Backend> on_backend, std::shared_ptr<Evaluator> by_reference);

  const Graph& graph() const { return model->graph(); }
  Cut cut(Piece piece) const { return cut_out(graph(), std::move(piece)); }

  /// A program that the back end has compiled, or none.
  struct Loaded {
    Program program;
    std::unique_ptr<Executable> executable;
  };

  Outcome probe(const Cut& cut) const;
  /// Makes one attempt with the program in `loaded`, which must be that of the cut. If there is
  /// none, it is compiled, and stays loaded until it has a fault.
  Outcome probe_with(Loaded& loaded, const Cut& cut) const;
  /// Probes many cuts in few compiles. A fault takes its whole batch down, so such a batch is split
  /// until the fault stands alone; other cuts of the same ops are left unchecked.
  std::vector<Outcome> probe_all(std::span<const Cut> cuts) const;

  /// The same, with no cache, so that outcomes are new and have evidence.
  Prober fresh() const;
  /// The same, with no cache, on another back end or under other options.
  Prober on(const Spec& spec, Purpose new_purpose) const;
  Runner runner() const;
  Workload workload(size_t node_count) const { return {node_count, reference->seconds()}; }
  /// Whether the cut's program is called on `earlier` first. It must take those values as it is.
  bool calls_earlier(const Cut& cut) const;
  /// How many programs that take `bytes` each may be probed at once.
  size_t jobs_for(size_t bytes) const;
  size_t jobs_for(const Cut& cut) const { return jobs_for(footprint(graph(), cut)); }
  /// Whether results are compared. If not, only a fault fails.
  bool compares() const;

  HuntContext* context;
  std::shared_ptr<const Model> model;
  std::shared_ptr<Backend> backend;
  std::shared_ptr<Evaluator> reference;
  ComparePolicy policy;
  Purpose purpose = Purpose::Locating;
  RetryPolicy retry;
  /// If set, a program is compiled for these values and called on them first, which shows what it
  /// wrongly keeps from one call to the next. That call is not judged.
  SharedValues earlier;
  bool anonymous = false;
  /// Valid only for cuts of the values that it was opened for.
  std::shared_ptr<ProbeCache> cache;
  IsScreened is_screened;

private:
  /// What came of one compile: each call whose results are new, and the fault that ended it.
  struct Calls {
    std::vector<std::pair<size_t, std::vector<Results>>> results;
    std::optional<Outcome> fault;
  };

  /// False if the back end refuses the earlier call. Throws `Fault` if it does not compile.
  bool load(std::span<const Cut> cuts, Loaded& loaded) const;
  Calls compile_and_call(std::span<const Cut> cuts, Loaded& loaded) const;
  std::vector<Outcome> judge_calls(std::span<const Cut> cuts, const Calls& made) const;
  void count_compile() const;
  /// The outcomes of one program. After a fault, all of them hold it.
  std::vector<Outcome> probe_batch(std::span<const Cut> cuts) const;
  std::vector<Outcome> attempt(std::span<const Cut> cuts) const;
  std::vector<Outcome> split_on_faults(std::span<const Cut> cuts,
                                       std::atomic<int>& splits_left) const;
  std::string cache_key(std::span<const Cut> cuts, size_t attempt_number) const;
};

/// The cache for probes of one sample, after the whole model has come to `whole`. Null if the user
/// wants none.
std::shared_ptr<ProbeCache> open_probe_cache(const Prober& prober, const Values& values,
                                             const Outcome& whole);

/// Cuts with the same ops tend to fail alike.
std::string ops_of(const Graph& graph, const Cut& cut);

} // namespace culpa
