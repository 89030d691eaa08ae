// The search's main loop. Its ways of finding culprits are in search_strategies.cpp.
#include "culpa/hunt/search.h"

#include <algorithm>

#include "culpa/finding/wording.h"
#include "culpa/hunt/blame.h"
#include "culpa/hunt/dynamic_axes.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/steadiness.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/error.h"
#include "culpa/support/hash.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

void add_tensor(Hash& hash, const Tensor* tensor) {
  if (tensor)
    hash.add(describe(*tensor)).add(tensor->contiguous().bytes());
}

/// A hash of all that the outcome of a probe depends on, besides the piece.
std::string cache_context(const Prober& prober, const Values& values, const Outcome& whole) {
  const HuntOptions& options = prober.context->options;
  Hash hash;
  hash.add(CULPA_VERSION).add(prober.model->fingerprint());
  hash.add(fmt::format("{} {} {}", options.timeout, options.max_memory,
                       static_cast<int>(options.depth)));
  for (Backend* backend : {prober.backend.get(), prober.reference->backend().get()}) {
    const BackendInfo& info = backend->info();
    hash.add(info.spec.text()).add(info.version).add(info.build).add(info.source);
  }
  for (const DType dtype : all_dtypes())
    if (const std::optional<Tolerance> tolerance = options.tolerances.of(dtype))
      hash.add(fmt::format("{} {} {}", name_of(dtype), tolerance->rtol, tolerance->atol));
  for (const Input& input : prober.graph().inputs())
    add_tensor(hash, values.find(input.value));
  for (const Node& node : prober.graph().nodes())
    for (const ValueId output : node.outputs)
      add_tensor(hash, node.is_random ? values.find(output) : nullptr);
  // A compiler under development changes without a new version, and then so does this.
  if (whole.fault)
    hash.add(Signatures(prober.graph()).of(whole));
  for (const Evidence& evidence : whole.evidence)
    hash.add(fmt::format("{} {:.3g}", evidence.judgement.flaw == Flaw::Type,
                         evidence.judgement.relative_error));
  return hash.hex();
}

} // namespace

Search::Search(Prober prober, std::function<void(Case)> on_case)
    : prober_(std::move(prober)), on_case_(std::move(on_case)), isolator_(prober_) {}

void Search::examine(SharedValues values) {
  values_ = std::move(values);
  dynamic_axes_ = nullptr;
  ++samples_;
  const NodeSet all = prober_.graph().all_nodes();
  const size_t limit = prober_.context->options.largest_piece;
  const size_t length = limit > 0 ? std::min(limit, all.size()) : all.size();
  // The runs overlap, so that neighbours meet in one of them.
  for (size_t start = 0, stop = 0; start == 0 || stop < all.size();
       start += std::max<size_t>(length / 2, 1)) {
    stop = std::min(start + length, all.size());
    scope_.assign(all.begin() + start, all.begin() + stop);
    examine_scope();
  }
}

void Search::examine_scope() {
  prober_.cache = nullptr;
  has_tried_nodes_ = has_tried_windows_ = is_gradual_ = false;
  prober_.context->progress.begin("Running the whole model", 1);
  Outcome whole = run_whole();
  if (!state_.first || (whole.fails() && !state_.first->fails())) {
    state_.first = whole;
    state_.first_cut = whole_;
  }
  const std::optional<Outcome> unexplained_before = state_.unexplained;
  if (!whole.is_clearly_right)
    open_cache(whole);
  if (whole.has_wrong_results())
    summon_witness(prober_);
  while (true) {
    state_.unexplained = whole.fails() ? whole : unexplained_before;
    const bool seemed_steady = prober_.attempts == 1;
    const bool is_explained = explain(whole);
    // Once a failure proves flaky, what passed before it did has proved nothing.
    if (seemed_steady && prober_.attempts > 1)
      has_tried_nodes_ = has_tried_windows_ = is_gradual_ = false;
    else if (!is_explained)
      break;
    state_.lead.reset();
    prober_.context->progress.begin("Running the model without its culprits", 1);
    whole = run_whole();
  }
  follow_other_faults();

  const auto list_once = [&](const Unchecked& output) {
    if (std::ranges::count(state_.unchecked_outputs, output) == 0)
      state_.unchecked_outputs.push_back(output);
  };
  for (const Evidence& evidence : whole.evidence)
    if (evidence.judgement.grade == Grade::Unchecked)
      list_once({prober_.graph().value(evidence.value).name, evidence.reason});
  state_.is_rest_unknown = whole.grade == Grade::Unchecked && whole.evidence.empty();
  if (state_.is_rest_unknown)
    list_once({"", whole.reason});
  // A user's own tool can change unseen, so its probes serve only to resume.
  if (prober_.cache && prober_.backend->info().is_external)
    prober_.cache->clear();
}

Outcome Search::run_whole() {
  scouting_ = {};
  scouted_windows_.reset();
  const Graph& graph = prober_.graph();
  const NodeSet nodes = remaining(), steady_nodes = deterministic(graph, nodes);
  const auto rest = [&](const NodeSet& kept) {
    return prober_.cut({kept, values_, dynamic_axes()});
  };
  whole_ = nodes.size() == graph.nodes().size() ? untouched(graph, values_) : rest(nodes);
  if (whole_.outputs.empty())
    return {.is_clearly_right = true};
  Outcome outcome = run_thoroughly(whole_);
  if (outcome.fails() || steady_nodes == nodes || steady_nodes.empty())
    return outcome;
  // The target's own draws cannot be compared, so it is run again with the reference's.
  whole_ = rest(steady_nodes);
  return run_thoroughly(whole_);
}

Outcome Search::run_thoroughly(const Cut& cut) {
  Prober twice = prober_.fresh();
  twice.calls = std::max<size_t>(twice.calls, 2);
  const Clock::time_point start = Clock::now();
  HuntContext& context = *prober_.context;
  const size_t uncounted_before = context.compiles - context.locating_compiles;
  Outcome outcome = probe_and_scout(twice, cut);
  // A run that only shows the model to be healed has located nothing.
  if (prober_.purpose == Prober::Purpose::Locating && (state_.convicted.empty() || outcome.fails()))
    context.locating_compiles = context.compiles - uncounted_before;

  // What is fed into the middle of a model has the reference's shapes. Where the target has rounded
  // a length the other way it cannot take that, through no fault of its own.
  if (const std::optional<Fault>& fault = outcome.fault;
      fault && fault->phase == Fault::Phase::Run && fault->cause == Fault::Cause::Exception &&
      !cut.is_untouched &&
      has_unstable_shapes(*prober_.model, *prober_.reference, prober_.policy, cut))
    return Outcome::unchecked("rounding alone can change a shape that the outputs depend on");

  // A vendor's tool is the likeliest to be flaky and the slowest to start, and a hunt that has
  // found nothing is the worst to be wrong about.
  const bool is_crucial = twice.backend->info().is_command && state_.convicted.empty();
  const double patience = is_crucial ? 8 : 0.25;
  bool is_unsteady = outcome.fails() && outcome.call > prober_.calls;
  if (!outcome.fails() && twice.attempts == 1 && samples_ == 1)
    if (std::optional<Outcome> failure = retry_pass(twice, cut, seconds_since(start), patience)) {
      outcome = std::move(*failure);
      is_unsteady = true;
    }
  if (is_unsteady) {
    prober_.context->progress.begin("Measuring how often it fails");
    measure_steadiness(twice, cut).equip(prober_);
    scouting_ = {}; // It may have missed what only shows now and then.
  }
  return outcome;
}

Outcome Search::probe_and_scout(Prober prober, const Cut& cut) { return prober.probe(cut); }

void Search::open_cache(const Outcome& whole) {
  if (const fs::path& folder = prober_.context->options.cache; !folder.empty() && !prober_.cache)
    prober_.cache = std::make_shared<ProbeCache>(folder, cache_context(prober_, *values_, whole));
}

NodeSet Search::remaining() const { return without(scope_, state_.convicted); }

std::shared_ptr<const DynamicAxes> Search::dynamic_axes() {
  if (!dynamic_axes_ && prober_.graph().has_dynamic_inputs())
    dynamic_axes_ = std::make_shared<const DynamicAxes>(
        find_dynamic_axes(*prober_.model, *prober_.reference, *values_));
  return dynamic_axes_;
}

bool Search::explain(const Outcome& whole) {
  if (!prober_.context->search) {
    if (whole.fails() && whole.fault && explained_signatures_.empty())
      rule_out_broken_target(whole);
    return try_single_nodes(whole);
  }
  if (whole.fails() && whole.fault)
    return try_repeats(whole) || try_bisection(whole) || try_harder();
  if (!prober_.compares() || state_.has_erratic_culprit ||
      (whole.is_clearly_right && state_.survey))
    return false;
  if (try_single_nodes(whole))
    return true;
  if (whole.is_clearly_right)
    return false;
  return try_windows() || (whole.fails() && (try_bisection(whole) || try_harder()));
}

bool Search::convict(const Cut& cut) {
  if (without(cut.nodes, state_.convicted).empty())
    return false;
  prober_.context->progress.begin("Confirming", 1);
  const bool is_repeat = !confirmed_ops_.insert(ops_of(prober_.graph(), cut)).second;
  std::optional<Case> confirmed = is_erratic_
                                      ? confirm_erratic(prober_, cut)
                                      : confirm(prober_, cut, is_repeat ? 1 : kConfirmations);
  if (!confirmed)
    return false;
  // A flaky failure that went unnoticed leaves spare nodes.
  const std::optional<Flakiness>& flaky = confirmed->finding.flaky;
  const bool is_flaky = flaky && flaky->failures < flaky->attempts;
  const bool is_newly_flaky = is_flaky && prober_.attempts == 1;
  if (is_flaky)
    prober_.attempts = std::max(prober_.attempts, confirmed->prober.attempts);
  if (is_newly_flaky && cut.nodes.size() > 1)
    return false;
  if (isolator_.was_skipped() && cut.nodes.size() > 1)
    confirmed->finding.notes.emplace_back(
        "The check skipped some smaller pieces, so not all of these nodes may be needed.");
  explained_signatures_.insert(isolator_.signatures().of(confirmed->outcome));
  if (!search_inside(*confirmed))
    on_case_(std::move(*confirmed));
  state_.convicted = with(state_.convicted, cut.nodes);
  state_.has_erratic_culprit |= is_erratic_;
  std::erase_if(state_.suspects, [&](const Finding& suspect) {
    return suspect.nodes.size() == 1 && std::ranges::any_of(cut.nodes, [&](NodeId id) {
             return prober_.graph().node(id).position == suspect.nodes.front().position;
           });
  });
  return true;
}

bool Search::search_inside(const Case& outer) {
  const NodeId node = outer.cut.nodes.front();
  if (outer.cut.nodes.size() > 1 || !prober_.graph().node(node).has_body ||
      !prober_.context->search)
    return false;
  Evaluator& reference = *prober_.reference;
  const Evaluate evaluate = std::bind_front(&Evaluator::evaluate, &reference);
  bool found = false;
  for (const Body& body : prober_.model->open(node, *outer.cut.values, evaluate)) {
    if (!body.did_run && !outer.outcome.fault)
      continue;
    Prober inner = prober_;
    inner.model = body.model;
    Search search(std::move(inner), [&](Case inside) {
      found = true;
      inside.finding.within.insert(inside.finding.within.begin(), prober_.graph().node(node).name);
      on_case_(std::move(inside));
    });
    search.state_.survey.emplace(); // A body that is right needs no survey.
    for (const Sample& sample : body.samples) {
      try {
        search.examine(reference.capture(*body.model, sample));
      } catch (const Fault&) {
        break; // A branch that was not taken may not suit these values.
      }
    }
  }
  return found;
}

void Search::suspect(const Cut& cut, const Outcome& outcome, std::string why) {
  Finding& finding = state_.suspects.emplace_back(finding_of(prober_.graph(), cut, outcome));
  finding.notes.push_back(std::move(why));
}

void Search::follow_other_faults() {
  constexpr size_t kMostFollowed = 3;
  size_t followed = 0;
  for (auto [signature, sighting] : std::map(isolator_.other_faults())) {
    sighting.piece.nodes = without(sighting.piece.nodes, state_.convicted);
    if (!explained_signatures_.insert(signature).second || ++followed > kMostFollowed)
      continue;
    Prober aside = prober_.fresh();
    Isolator isolator(aside);
    if (!isolator.reproduces(sighting.piece, sighting.outcome))
      continue;
    const auto axes = [dynamic = sighting.piece.dynamic] { return dynamic; };
    if (const std::optional<Cut> cut = isolator.isolate(sighting.piece, sighting.outcome, axes))
      suspect(*cut, aside.probe(*cut), "It fails alone, though the whole model does not fail so.");
  }
}

void Search::rule_out_broken_target(const Outcome& failure) {
  const Body control = prober_.model->control();
  Prober prober = prober_.fresh();
  prober.model = control.model;
  prober.attempts = 1;
  SharedValues values;
  try {
    values = prober.reference->capture(*control.model, control.samples.front());
  } catch (const Fault&) {
    return;
  }
  const Cut cut = untouched(prober.graph(), values);
  const Signatures& signatures = isolator_.signatures();
  // One pass clears it. A tool that is merely flaky must get as far as having its rate measured.
  const int tries = failure.is_hang() ? 1 : 4;
  Outcome outcome;
  for (int attempt = 0; attempt < tries; ++attempt)
    if (outcome = prober.probe(cut); signatures.of(outcome) != signatures.of(failure))
      return;
  throw Error(
      "{} fails even on a model that only copies its input, so it cannot tell one piece from "
      "another: {}",
      label(record(prober.backend->info())), outcome.fault->message);
}

} // namespace culpa
