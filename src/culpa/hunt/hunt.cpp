#include "culpa/hunt/hunt.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>

#include "culpa/hunt/investigation.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/workaround.h"
#include "culpa/support/append.h"
#include "culpa/support/cancellation.h"

namespace culpa {
namespace {

Search::OnCulprit searching_bodies(Search::OnCulprit on_culprit);

/// False if nothing inside is guilty.
bool search_inside(const Case& outer, NodeId node, const Search::OnCulprit& on_culprit) {
  Evaluator& reference = *outer.prober.reference;
  const Evaluate evaluate = std::bind_front(&Evaluator::evaluate, &reference);
  bool found = false;
  const auto on_inner = [&](Case inner, size_t compiles) {
    found = true;
    inner.site = outer.site;
    Strings& within = inner.finding.within;
    within.insert(within.begin(), outer.prober.graph().node(node).name);
    on_culprit(std::move(inner), compiles);
  };
  for (const Body& body : outer.prober.model->open(node, *outer.cut.values, evaluate)) {
    // A branch that was not taken can still fail to compile, but it gave no result.
    if (!body.did_run && !outer.outcome.fault)
      continue;
    Prober prober = outer.prober;
    prober.model = body.model;
    if (prober.purpose == Prober::Purpose::Confirming)
      prober.purpose = Prober::Purpose::Locating;
    Search search(std::move(prober), /*attempts=*/1, searching_bodies(on_inner));
    try {
      for (const Sample& sample : body.samples)
        search.locate(reference.capture(*body.model, sample));
    } catch (const Fault&) {
      continue; // A branch that was not taken may not suit these values.
    }
  }
  return found;
}

/// Passes a culprit on to `on_culprit`. If it is one node with a body, such as a loop, that body is
/// searched, and what is found there is passed on in its place.
Search::OnCulprit searching_bodies(Search::OnCulprit on_culprit) {
  return [on_culprit = std::move(on_culprit)](Case culprit, size_t compiles) {
    const NodeSet& nodes = culprit.cut.nodes;
    const bool has_body = nodes.size() == 1 && culprit.prober.graph().node(nodes.front()).has_body;
    // The values of an earlier call are known only outside the body.
    if (!has_body || culprit.prober.earlier || !search_inside(culprit, nodes.front(), on_culprit))
      on_culprit(std::move(culprit), compiles);
  };
}

/// Narrows down the faults that showed on the way to the culprits, and lists them as suspects.
void follow_side_failures(Investigation& investigation) {
  constexpr size_t kMostFollowed = 3;
  const Prober prober = investigation.search()->prober().fresh();
  const SearchResult& result = investigation.search()->result();
  SideFailures failures = result.side_failures;
  for (const Case& culprit : investigation.culprits.cases())
    failures.erase(Signatures(culprit.prober.graph()).of(culprit.outcome));

  size_t followed = 0;
  for (auto& [signature, failure] : failures) {
    if (++followed > kMostFollowed)
      break;
    failure.piece.nodes = without(failure.piece.nodes, result.guilty);
    Isolator isolator(prober, failure.outcome);
    if (!isolator.reproduces(failure.piece))
      continue;
    const auto same_axes = [axes = failure.piece.dynamic] { return axes; };
    if (const std::optional<Cut> cut = isolator.isolate(failure.piece, same_axes))
      investigation.report.suspects
          .emplace_back(finding_of(prober.graph(), *cut, prober.probe(*cut)))
          .notes.emplace_back("It fails alone, though the whole model does not fail so.");
  }
}

/// Unset unless the whole model was seen to be right without its culprits.
std::optional<HealedModel> healed_model(const Investigation& investigation) {
  const Search& search = *investigation.search();
  const SearchResult& result = search.result();
  if (result.unexplained || result.rest != SearchResult::Rest::Judged ||
      search.prober().context->options.largest_piece > 0)
    return std::nullopt;
  return HealedModel{search.prober().fresh(), result.guilty};
}

bool culprits_made_no_difference(const SearchResult& result) {
  constexpr double kSameWithin = 1e-4;
  const Outcome& before = result.first->outcome;
  const std::optional<Outcome>& after = result.unexplained;
  return after && after->has_wrong_results() && before.has_wrong_results() &&
         before.flaw == Flaw::Value && result.rest == SearchResult::Rest::Judged &&
         without(make_set(before.wrong), make_set(after->wrong)).empty() &&
         std::abs(after->relative_error / before.relative_error - 1) < kSameWithin;
}

/// Where no culprit shows the way, says where the error grows or the first NaN is made.
void explain_the_rest(Investigation& investigation) {
  const SearchResult& result = investigation.search()->result();
  const Outcome& first = result.first->outcome;
  const auto is_one_nan_node = [](const Case& each) {
    return each.finding.kind == Kind::Nan && each.cut.nodes.size() == 1;
  };
  if (result.unexplained && !result.unexplained->fault && !result.has_varying_culprit &&
      !result.earlier)
    investigation.report.rows = investigation.follow_error();
  else if (first.has_wrong_results() && first.flaw == Flaw::NonFinite &&
           std::ranges::none_of(investigation.culprits.cases(), is_one_nan_node))
    investigation.follow_error();
}

void look_for_workaround(Investigation& investigation, const HuntContext& context, Trials& trials) {
  const std::vector<Case>& culprits = investigation.culprits.cases();
  const auto is_the_references = [](const Case& each) {
    return each.finding.blame == Blame::Reference;
  };
  if (investigation.failing_samples().empty() ||
      (!culprits.empty() && std::ranges::all_of(culprits, is_the_references)))
    return;
  context.progress.begin("Trying workarounds");
  // A patched model holds the user's weights.
  const fs::path folder = context.options.anonymize ? fs::path() : context.options.staging;
  Prober prober = investigation.search()->prober();
  prober.earlier = investigation.search()->result().earlier;
  investigation.report.workaround =
      find_workaround(prober, investigation.failing_samples(), culprits, folder, trials);
}

/// Says why the search did not account for how the model fails.
void describe_unexplained(Investigation& investigation) {
  const SearchResult& result = investigation.search()->result();
  const std::optional<Fault>& fault = result.unexplained->fault;
  Report& report = investigation.report;
  if (!investigation.has_examined_all() && result.best_so_far)
    report.suspects.emplace_back(*result.best_so_far)
        .notes.emplace_back(
            "This is the smallest failing subgraph so far. Run the same command again to resume.");
  else if (result.has_varying_culprit && !fault)
    report.notes.emplace_back(
        "The model still fails without its culprits. That was not searched, since "
        "which nodes go wrong changes from one compile to the next.");
  else if (result.earlier && !report.culprits.empty())
    report.notes.emplace_back("The model still fails without its culprits. That was not searched, "
                              "since a program that keeps stale results can spoil every node.");
  else if (investigation.has_examined_all() && !report.culprits.empty())
    report.notes.push_back(fmt::format(
        "The model still fails without its culprits, and no small part of it shows why{}",
        fault ? ": " + fault->message : "."));
}

} // namespace

Report hunt(std::shared_ptr<const Model> model, const std::vector<Sample>& samples,
            HuntContext& context) {
  Investigation investigation(std::move(model), context, {&Search::locate, searching_bodies});
  investigation.report.searched = true;
  if (context.options.explain)
    investigation.culprits.seek_passes_early();
  const std::optional<Search>& search = investigation.search();
  try {
    investigation.examine(samples);
    follow_side_failures(investigation);
    // Even in a model that is right, this shows which nodes are doubtful, and which are unchecked.
    const std::optional<Outcome>& unexplained = search->result().unexplained;
    if (search->prober().compares() && !(unexplained && unexplained->fault))
      investigation.run_each_node();
    std::optional<HealedModel> healed = healed_model(investigation);
    if (healed)
      append(investigation.report.suspects, investigation.culprits.drop_harmless(*healed));
    investigation.ask_for_second_opinion();
    if (context.options.explain) {
      explain_the_rest(investigation);
      Trials trials;
      investigation.culprits.name_passes(healed, trials);
      look_for_workaround(investigation, context, trials);
    }
    if (culprits_made_no_difference(search->result()))
      investigation.culprits.doubt("The model is just as wrong without it, so it may not be why.");
  } catch (const Cancelled& cancelled) {
    investigation.report.stopped = cancelled.what();
  }
  investigation.culprits.write_reproducers(CulpritSet::Shrinking::On);
  investigation.conclude();
  if (search && search->result().unexplained)
    describe_unexplained(investigation);
  return std::move(investigation.report);
}

} // namespace culpa
