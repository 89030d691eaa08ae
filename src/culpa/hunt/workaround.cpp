#include "culpa/hunt/workaround.h"

#include <algorithm>

#include <fmt/core.h>

#include "culpa/finding/wording.h"
#include "culpa/hunt/dilution.h"
#include "culpa/hunt/per_node.h"
#include "culpa/hunt/signature.h"
#include "culpa/reduce/list_passes.h"
#include "culpa/support/append.h"
#include "culpa/support/parallel.h"

namespace culpa {
namespace {

constexpr std::string_view kPatchedFolder = "patched";
/// Each costs several compiles, and past a few they are only what happens to lie on the way.
constexpr size_t kMostPassesNamed = 3;

Spec disabling(const Spec& spec, std::span<const std::string> passes) {
  Strings all(passes.begin(), passes.end());
  if (!spec.option("disable").empty())
    all.insert(all.begin(), spec.option("disable"));
  return spec.with({{"disable", join(all, ",")}});
}

Prober under(const Prober& prober, const Spec& spec) {
  return prober.on(spec, prober.fresh().purpose);
}

Prober without_passes(const Prober& prober, const Strings& passes) {
  return under(prober, disabling(prober.backend->info().spec, passes));
}

Outcome probe_without(const Case& culprit, const Strings& passes) {
  return without_passes(culprit.prober, passes).probe(culprit.cut);
}

class WorkaroundSearch {
public:
  WorkaroundSearch(const Prober& prober, std::span<const SharedValues> samples,
                   std::span<const Case> culprits, Trials& trials)
      : prober_(prober), info_(prober.backend->info()), samples_(samples), culprits_(culprits),
        trials_(trials) {}

  std::optional<Workaround> by_passes() const {
    Strings passes;
    for (const Case& culprit : culprits_) {
      const Strings& guilty = culprit.finding.passes;
      if (guilty.empty())
        return std::nullopt;
      if (std::ranges::find_first_of(guilty, passes) == guilty.end())
        passes.push_back(guilty.front());
    }
    Strings changes(passes.size());
    std::ranges::transform(passes, changes.begin(), switched_off);
    return by_options(disabling(info_.spec, passes),
                      fmt::format("Compile it {}.", list_in_words(changes)));
  }

  std::optional<Workaround> by_patch(const fs::path& folder) const {
    std::vector<ValueId> exposed;
    Strings names;
    for (const Case& culprit : culprits_) {
      const std::optional<ValueId> value = value_to_expose(culprit);
      if (!value)
        return std::nullopt;
      exposed.push_back(*value);
      names.push_back(fmt::format("'{}'", prober_.graph().value(*value).name));
    }
    if (!works(under(prober_, info_.spec), exposed))
      return std::nullopt;
    fs::create_directory(folder / kPatchedFolder);
    const Program patched =
        prober_.model->save(also_giving(untouched(prober_.graph(), samples_.front()), exposed),
                            folder / kPatchedFolder, /*anonymous=*/false);
    return Workaround{
        .summary = fmt::format("Use the patched model, which also outputs {} to break the fusion.",
                               list_in_words(names)),
        .spec = info_.spec.text(),
        .model = (kPatchedFolder / patched.file.filename()).string()};
  }

  std::optional<Workaround> by_fallback_options() const {
    // An accelerator leaves an op that it lacks to the CPU. So it is the converter that lacks this
    // one, and another accelerator cannot help.
    const auto is_lacking = [](const Case& each) { return each.finding.kind == Kind::Unsupported; };
    if (info_.unaccelerated && std::ranges::any_of(culprits_, is_lacking))
      return std::nullopt;
    for (const Spec& spec : info_.fallback_options)
      if (auto workaround = by_options(spec, fmt::format("Run it as {}.", spec.text())))
        return workaround;
    return std::nullopt;
  }

private:
  std::optional<Workaround> by_options(const Spec& spec, std::string summary) const {
    const Prober changed = under(prober_, spec);
    if (!works(changed, {}))
      return std::nullopt;
    return Workaround{std::move(summary), spec.text(), changed.backend->info().code};
  }

  std::optional<ValueId> value_to_expose(const Case& culprit) const {
    if (culprit.prober.model != prober_.model)
      return std::nullopt;
    for (const ValueId inner : live_results(prober_.graph(), culprit.cut.nodes)) {
      Piece exposing = culprit.cut;
      exposing.exposed = {inner};
      const Cut cut = culprit.prober.cut(std::move(exposing));
      if (cut.values->find(inner) && cut.outputs != culprit.cut.outputs &&
          culprit.prober.probe(cut).passes())
        return inner;
    }
    return std::nullopt;
  }

  bool works(const Prober& prober, std::vector<ValueId> exposed) const {
    const Graph& graph = prober.graph();
    for (const Case& culprit : culprits_)
      append(exposed, culprit.site.exposed);
    const NodeSet steady = deterministic(graph, graph.all_nodes());
    return std::ranges::all_of(samples_, [&](const SharedValues& values) {
      const Outcome outcome = trials_.run(prober, also_giving(untouched(graph, values), exposed));
      if (outcome.fails() || steady.size() == graph.nodes().size())
        return outcome.passes();
      return trials_
          .run(prober, prober.cut({.nodes = steady, .values = values, .exposed = exposed}))
          .passes();
    });
  }

  const Prober& prober_;
  const BackendInfo& info_;
  std::span<const SharedValues> samples_;
  std::span<const Case> culprits_;
  Trials& trials_;
};

} // namespace

Outcome Trials::run(Prober prober, const Cut& whole) {
  prober.retry.raise_to({.calls = 2});
  const Key key(prober.backend->info().spec.text(), whole.values, prober.earlier, whole.nodes,
                whole.outputs, whole.is_untouched, prober.retry.calls, prober.retry.attempts);
  std::unique_lock lock(mutex_);
  if (const auto known = outcomes_.find(key); known != outcomes_.end())
    return known->second;
  lock.unlock();
  Outcome outcome = prober.probe(whole);
  outcome.evidence.clear(); // It holds the results.
  lock.lock();
  return outcomes_[key] = std::move(outcome);
}

Strings guilty_passes(const Case& culprit) {
  const Prober& prober = culprit.prober;
  Strings candidates, guilty;
  if (culprit.finding.kind == Kind::Precision)
    return guilty;
  try {
    candidates = prober.runner().passes(prober.model->assemble({&culprit.cut, 1}),
                                        prober.workload(culprit.cut.nodes.size()));
  } catch (const Fault&) {
    return guilty;
  }
  // If the bug survives without a whole list of passes, it needs none of them. So the last of the
  // shortest list that changes it is a pass that matters.
  const Signatures signatures(prober.graph());
  Outcome changed;
  const auto changes_the_bug = [&](const Strings& passes) {
    Outcome outcome = probe_without(culprit, passes);
    if (signatures.of(outcome) == signatures.of(culprit.outcome))
      return false;
    changed = std::move(outcome);
    return true;
  };
  while (guilty.size() < kMostPassesNamed && !candidates.empty() && changes_the_bug(candidates)) {
    reduce::Driver<Strings> driver(candidates, changes_the_bug);
    reduce::keep_shortest_prefix(driver);
    const Strings& shortest = driver.best();
    if ((shortest.size() == 1 ? changed : probe_without(culprit, {shortest.back()})).passes())
      guilty.push_back(shortest.back());
    candidates.erase(candidates.begin(), candidates.begin() + std::ssize(shortest));
  }
  return guilty;
}

Strings passes_that_cure(Case whole, Strings passes, Trials& trials) {
  std::vector<Outcome> outcomes(passes.size());
  parallel_for(passes.size(), whole.prober.jobs_for(whole.cut), [&](size_t k) {
    outcomes[k] = trials.run(without_passes(whole.prober, {passes[k]}), whole.cut);
  });
  Strings curing;
  for (size_t k = 0; k < passes.size(); ++k)
    if (!outcomes[k].fails())
      curing.push_back(passes[k]);
  if (passes.empty() || !curing.empty())
    return curing;
  whole.outcome = whole.prober.probe(whole.cut);
  return whole.outcome.fails() ? guilty_passes(whole) : Strings();
}

std::optional<Workaround> find_workaround(const Prober& prober,
                                          std::span<const SharedValues> samples,
                                          std::span<const Case> culprits, const fs::path& folder,
                                          Trials& trials) {
  const WorkaroundSearch search(prober, samples, culprits, trials);
  std::optional<Workaround> workaround = culprits.empty() ? std::nullopt : search.by_passes();
  if (!workaround && !culprits.empty() && !folder.empty())
    workaround = search.by_patch(folder);
  return workaround ? workaround : search.by_fallback_options();
}

} // namespace culpa
