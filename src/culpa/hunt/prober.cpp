#include "culpa/hunt/prober.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "culpa/hunt/shared_compile.h"
#include "culpa/hunt/signature.h"
#include "culpa/support/hash.h"
#include "culpa/support/machine.h"
#include "culpa/support/parallel.h"

namespace culpa {
namespace {

/// Compile time grows faster than the node count.
constexpr size_t kBatchNodes = 16384;
/// Bounds the compiles spent on a back end that can run hardly any piece alone.
constexpr int kMostSplits = 48;

/// Each program's kernels already run on all cores, so more jobs than these gain little.
constexpr size_t kMostDefaultJobs = 8;
/// A generous guess at the memory of one probe: a compiler's own, and both sides' tensors.
constexpr size_t kCompilerBytes = size_t{2} << 30;
constexpr size_t kCopiesOfValues = 6;

/// Runs of cuts that each fit in one program. They are of about one size, for jobs to share.
std::vector<std::span<const Cut>> batches(const Graph& graph, std::span<const Cut> cuts,
                                          size_t byte_limit) {
  size_t total = 0;
  for (const Cut& cut : cuts)
    total += footprint(graph, cut);
  const size_t even_share = total / (1 + total / std::max<size_t>(byte_limit, 1));
  std::vector<std::span<const Cut>> found;
  size_t first = 0, bytes = 0, nodes = 0;
  for (size_t index = 0; index < cuts.size(); ++index) {
    const size_t size = footprint(graph, cuts[index]);
    if (index > first && (bytes > even_share || bytes + size > byte_limit || nodes > kBatchNodes)) {
      found.push_back(cuts.subspan(first, index - first));
      first = index;
      bytes = nodes = 0;
    }
    bytes += size;
    nodes += cuts[index].nodes.size();
  }
  if (first < cuts.size())
    found.push_back(cuts.subspan(first));
  return found;
}

std::vector<Results> share_out(std::span<const Cut> cuts, const Results& results) {
  size_t outputs = 0;
  for (const Cut& cut : cuts)
    outputs += cut.outputs.size();
  require_results(results, outputs);
  std::vector<Results> shares;
  auto next = results.begin();
  for (const Cut& cut : cuts) {
    shares.emplace_back(next, next + cut.outputs.size());
    next += cut.outputs.size();
  }
  return shares;
}

bool same_results(const Results& a, const Results& b) {
  return std::ranges::equal(
      a, b, [](const auto& x, const auto& y) { return x && y ? identical(*x, *y) : !x && !y; });
}

std::vector<Tensor> feeds_of(std::span<const Cut> cuts, bool with_expected) {
  std::vector<Tensor> feeds;
  for (const Cut& cut : cuts)
    std::ranges::move(cut.feeds(), std::back_inserter(feeds));
  for (const Cut& cut : with_expected ? cuts : cuts.first(0))
    for (const ValueId id : cut.outputs)
      feeds.push_back(cut.values->find(id) ? cut.values->at(id) : Tensor());
  return feeds;
}

/// Whether the cut's program takes a tensor of this shape for an input.
bool admits_shape(const Cut& cut, ValueId input, const Shape& shape) {
  Shape own = cut.values->at(input).shape();
  if (cut.dynamic && cut.dynamic->contains(input) && own.size() == shape.size())
    for (size_t axis = 0; axis < own.size(); ++axis)
      if (!cut.dynamic->at(input)[axis].empty())
        own[axis] = shape[axis];
  return own == shape;
}

bool are_laid_out_like(std::span<const Tensor> examples, std::span<const Tensor> feeds) {
  return std::ranges::equal(examples, feeds.first(examples.size()), [](auto& a, auto& b) {
    return a.shape() == b.shape() && a.strides() == b.strides();
  });
}

void keep_worse(std::vector<Outcome>& kept, std::vector<Outcome> others) {
  if (kept.empty())
    return kept.swap(others);
  for (size_t k = 0; k < kept.size(); ++k)
    if (others[k].grade > kept[k].grade)
      kept[k] = std::move(others[k]);
}

bool all_fail(const std::vector<Outcome>& outcomes) {
  return !outcomes.empty() && std::ranges::all_of(outcomes, &Outcome::fails);
}

/// The place nearest to the middle where the ops change, or 0.
size_t best_split(const Graph& graph, std::span<const Cut> cuts) {
  const auto ops = [&](const Cut& cut) { return ops_of(graph, cut); };
  const auto off_centre = [&](size_t at) { return std::max(at, cuts.size() - at); };
  size_t best = 0;
  for (size_t at = 1; at < cuts.size(); ++at)
    if (off_centre(at) < off_centre(best) && ops(cuts[at - 1]) != ops(cuts[at]))
      best = at;
  return best;
}

} // namespace

std::shared_ptr<ProbeCache> open_probe_cache(const Prober& prober, const Values& values,
                                             const Outcome& whole) {
  const HuntOptions& options = prober.context->options;
  if (options.cache.empty())
    return nullptr;
  Hash hash;
  hash.add(CULPA_VERSION)
      .add(kJudgeRevision)
      .add(prober.model->fingerprint())
      .add(options.cache_key);
  for (Backend* backend : {prober.backend.get(), prober.reference->backend().get()}) {
    const BackendInfo& info = backend->info();
    hash.add(info.spec.text()).add(info.version).add(info.build).add(info.source);
  }
  const auto add_value = [&](ValueId id) {
    if (const Tensor* tensor = values.find(id))
      hash.add(describe(*tensor)).add(tensor->contiguous().bytes());
  };
  for (const Input& input : prober.graph().inputs())
    add_value(input.value);
  for (const Node& node : prober.graph().nodes())
    if (node.is_random)
      std::ranges::for_each(node.outputs, add_value);
  // A compiler under development changes without a new version, and then so does this.
  if (whole.fault)
    hash.add(Signatures(prober.graph()).of(whole));
  for (const Evidence& evidence : whole.evidence)
    hash.add(fmt::format("{} {:.3g}", evidence.judgement.flaw == Flaw::Type,
                         evidence.judgement.relative_error));
  return std::make_shared<ProbeCache>(options.cache, hash.hex());
}

std::string ops_of(const Graph& graph, const Cut& cut) {
  Strings ops;
  for (const NodeId id : cut.nodes)
    ops.push_back(graph.node(id).op);
  return join(ops, " ");
}

Prober::Prober(HuntContext& in_context, std::shared_ptr<const Model> of_model,
               std::shared_ptr<Backend> on_backend, std::shared_ptr<Evaluator> by_reference)
    : context(&in_context), model(std::move(of_model)), backend(std::move(on_backend)),
      reference(std::move(by_reference)), policy{.tolerances = context->options.tolerances} {
  for (Backend* side : {backend.get(), reference->backend().get()})
    if (const std::optional<DType> declared = side->info().precision)
      policy.allow(*declared);
}

Prober Prober::fresh() const {
  Prober copy = *this;
  copy.cache = nullptr;
  if (purpose == Purpose::Locating)
    copy.purpose = Purpose::Confirming;
  return copy;
}

Prober Prober::on(const Spec& spec, Purpose new_purpose) const {
  Prober other(*context, model, context->backends.open(spec, model->format()), reference);
  other.purpose = new_purpose;
  if (new_purpose != Purpose::SecondOpinion) {
    other.retry = retry;
    other.earlier = earlier;
  }
  return other;
}

Runner Prober::runner() const {
  return purpose == Purpose::SecondOpinion
             ? Runner(backend, Runner::Role::Oracle)
             : Runner(backend, Runner::Role::Target, context->options.target_limits());
}

bool Prober::calls_earlier(const Cut& cut) const {
  const auto is_built_in_alike = [&](ValueId id) {
    const Tensor *now = cut.values->find(id), *before = earlier->find(id);
    return graph().value(id).known == Known::FromConstants ||
           (now && before && identical(*now, *before));
  };
  const auto can_be_fed = [&](ValueId id) {
    const Tensor* before = earlier->find(id);
    return before && (cut.is_untouched || admits_shape(cut, id, before->shape()));
  };
  return earlier && std::ranges::all_of(cut.constants, is_built_in_alike) &&
         std::ranges::all_of(cut.inputs, can_be_fed);
}

size_t Prober::jobs_for(size_t bytes) const {
  const HuntOptions& options = context->options;
  if (options.jobs > 0)
    return options.jobs;
  // An accelerator or a user's own tool may serve one program at a time, and the user's limits were
  // chosen for a program that has the machine to itself.
  const bool are_on_cpu = backend->device() == "cpu" && reference->backend()->device() == "cpu";
  if (!are_on_cpu || backend->info().is_external || reference->backend()->info().is_external ||
      options.timeout > 0 || options.max_memory > 0)
    return 1;
  const size_t fitting = memory_limit(0) / (kCompilerBytes + kCopiesOfValues * bytes);
  return std::clamp<size_t>(fitting, 1, std::min<size_t>(usable_cpus(), kMostDefaultJobs));
}

bool Prober::compares() const {
  return !backend->info().judges && context->options.depth == Depth::Compare;
}

Outcome Prober::probe(const Cut& cut) const {
  if (cut.outputs.empty())
    return Outcome::unchecked("it gives no tensor to compare");
  return probe_batch({&cut, 1}).front();
}

std::vector<Outcome> Prober::probe_all(std::span<const Cut> cuts) const {
  std::vector<std::pair<std::string, size_t>> order;
  for (size_t index = 0; index < cuts.size(); ++index)
    if (!cuts[index].outputs.empty())
      order.emplace_back(ops_of(graph(), cuts[index]), index);
  std::ranges::sort(order);
  std::vector<Cut> sorted;
  sorted.reserve(order.size());
  for (const auto& [key, index] : order)
    sorted.push_back(cuts[index]);

  std::vector<Outcome> outcomes(cuts.size(), Outcome::unchecked("it gives no tensor to compare"));
  const std::vector<std::span<const Cut>> runs = batches(graph(), sorted, context->batch_bytes());
  std::atomic<int> splits_left = kMostSplits;
  size_t largest = context->batch_bytes();
  for (const Cut& cut : sorted)
    largest = std::max(largest, footprint(graph(), cut));
  parallel_for(runs.size(), jobs_for(largest), [&](size_t run) {
    size_t next = runs[run].data() - sorted.data();
    for (Outcome& outcome : split_on_faults(runs[run], splits_left)) {
      // Evidence holds the batch's whole result file, which only a failure is worth.
      if (outcome.grade == Grade::Pass)
        outcome.evidence.clear();
      outcomes[order[next++].second] = std::move(outcome);
    }
  });
  return outcomes;
}

std::vector<Outcome> Prober::split_on_faults(std::span<const Cut> cuts,
                                             std::atomic<int>& splits_left) const {
  std::vector<Outcome> outcomes = probe_batch(cuts);
  if (cuts.size() == 1 || !outcomes.front().fault)
    return outcomes;
  const auto give_up = [](const Outcome& faulty, std::string_view what, size_t count) {
    const std::string line = shorten(split(faulty.fault->message, '\n').front(), 160);
    return std::vector(
        count, Outcome::unchecked(fmt::format("the back end could not run {} ({})", what, line)));
  };
  if (--splits_left < 0)
    return give_up(outcomes.front(), "it beside other subgraphs", cuts.size());

  size_t at = best_split(graph(), cuts);
  if (at == 0) {
    outcomes = probe_batch(cuts.first(1));
    if (outcomes.front().fault) {
      std::ranges::move(give_up(outcomes.front(), "one like it alone", cuts.size() - 1),
                        std::back_inserter(outcomes));
      return outcomes;
    }
    at = cuts.size() / 2;
  }
  outcomes = split_on_faults(cuts.first(at), splits_left);
  std::ranges::move(split_on_faults(cuts.subspan(at), splits_left), std::back_inserter(outcomes));
  return outcomes;
}

std::vector<Outcome> Prober::probe_batch(std::span<const Cut> cuts) const {
  std::vector<Outcome> kept;
  for (size_t number = 0; number < retry.attempts && !all_fail(kept); ++number) {
    const std::string key = cache ? cache_key(cuts, number) : "";
    std::optional<std::vector<Outcome>> outcomes = cache ? cache->find(key) : std::nullopt;
    context->cached_compiles += outcomes.has_value();
    if (!outcomes) {
      outcomes = attempt(cuts);
      if (cache)
        cache->store(key, *outcomes);
    }
    count_compile();
    if (outcomes->front().fault && outcomes->front().fails())
      return *outcomes;
    keep_worse(kept, std::move(*outcomes));
  }
  return kept;
}

void Prober::count_compile() const {
  if (purpose == Purpose::SecondOpinion)
    return;
  ++context->compiles;
  context->locating_compiles += purpose == Purpose::Locating;
  context->progress.advance();
}

bool Prober::load(std::span<const Cut> cuts, Loaded& loaded) const {
  const bool has_earlier_call = cuts.size() == 1 && calls_earlier(cuts.front());
  const auto compile = [&](std::span<const Cut> parts) {
    Program& program = loaded.program;
    program = model->assemble(parts, {backend->info().is_external, anonymous});
    if (has_earlier_call && !program.examples.empty())
      program.examples = parts.front().feeds_from(*earlier);
    size_t node_count = 0;
    for (const Cut& cut : parts)
      node_count += cut.nodes.size();
    return runner().compile(program, workload(node_count));
  };
  loaded.executable = cuts.size() > 1 && !earlier && backend->info().feeds_weights
                          ? compile_repeats_once(*model, cuts, compile)
                          : compile(cuts);
  try {
    if (has_earlier_call)
      loaded.executable->run(cuts.front().feeds_from(*earlier));
    return true;
  } catch (const Fault&) {
    loaded.executable = nullptr;
    return false;
  }
}

Prober::Calls Prober::compile_and_call(std::span<const Cut> cuts, Loaded& loaded) const {
  const std::vector<Tensor> feeds = feeds_of(cuts, backend->info().judges);
  Calls made;
  size_t call = 1;
  try {
    if (!loaded.executable && !load(cuts, loaded))
      return {.fault = Outcome::unchecked("the back end refused an earlier call")};
    const size_t runs = context->options.depth == Depth::Compile ? 0 : retry.calls;
    for (Results previous; call <= runs; ++call) {
      Results results = loaded.executable->run(feeds);
      if (!compares() || (call > 1 && same_results(results, previous)))
        continue;
      made.results.emplace_back(call, share_out(cuts, results));
      previous = std::move(results);
    }
  } catch (const Fault& fault) {
    loaded.executable = nullptr;
    // A compiler that works from examples may refuse inputs that are unlike them.
    const bool is_refusal = earlier && fault.cause == Fault::Cause::Exception &&
                            !are_laid_out_like(loaded.program.examples, feeds);
    made.fault = is_refusal ? Outcome::unchecked(fault.message) : Outcome::of(fault);
    made.fault->call = call;
  }
  return made;
}

Outcome Prober::probe_with(Loaded& loaded, const Cut& cut) const {
  const bool compiles = !loaded.executable;
  const Calls made = compile_and_call({&cut, 1}, loaded);
  if (compiles)
    count_compile();
  return judge_calls({&cut, 1}, made).front();
}

std::vector<Outcome> Prober::attempt(std::span<const Cut> cuts) const {
  const auto attempt_holding = [&](auto /*lock*/) {
    Loaded loaded;
    const Calls made = compile_and_call(cuts, loaded);
    loaded.executable = nullptr; // Judging may need its memory.
    return judge_calls(cuts, made);
  };
  std::vector<Outcome> outcomes = attempt_holding(std::shared_lock(context->memory_use));
  // Other probes and their references may have held the memory, above all on a GPU.
  if (outcomes.front().is_out_of_memory())
    outcomes = attempt_holding(std::unique_lock(context->memory_use));
  return outcomes;
}

std::vector<Outcome> Prober::judge_calls(std::span<const Cut> cuts, const Calls& made) const {
  std::vector<Outcome> kept;
  for (const auto& [call, results] : made.results) {
    std::vector<Outcome> outcomes =
        judge_outputs(*model, *reference, policy, cuts, results, is_screened);
    for (Outcome& outcome : outcomes)
      outcome.call = call;
    keep_worse(kept, std::move(outcomes));
    if (all_fail(kept))
      return kept;
  }
  if (made.fault)
    return std::vector(cuts.size(), *made.fault);
  return compares() ? kept : std::vector(cuts.size(), Outcome{.is_clearly_right = true});
}

std::string Prober::cache_key(std::span<const Cut> cuts, size_t attempt_number) const {
  Hash hash;
  hash.add(attempt_number).add(retry.calls).add(name_of(policy.precision));
  hash.add(policy.allows_quantised_inputs).add(policy.allows_tf32);
  for (const Cut& cut : cuts) {
    hash.add(cut.dynamic != nullptr).add(cut.is_untouched).add(is_screened && is_screened(cut));
    if (cut.feeds_shapes)
      hash.add("feeds shapes");
    for (const std::vector<uint32_t>* ids : {&cut.nodes, &cut.outputs})
      hash.add({reinterpret_cast<const char*>(ids->data()), ids->size() * sizeof(uint32_t)});
  }
  return hash.hex();
}

} // namespace culpa
