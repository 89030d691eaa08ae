#include "culpa/hunt/bodies.h"

namespace culpa {
namespace {

/// False if nothing inside is guilty.
bool search_inside(const Case& outer, NodeId node, const Search::OnCulprit& on_culprit) {
  Evaluator& reference = *outer.prober.reference;
  const Evaluate evaluate = std::bind_front(&Evaluator::evaluate, &reference);
  bool found = false;
  const auto on_inner = [&](Case inner, size_t compiles) {
    found = true;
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

} // namespace

Search::OnCulprit searching_bodies(Search::OnCulprit on_culprit) {
  return [on_culprit = std::move(on_culprit)](Case culprit, size_t compiles) {
    const NodeSet& nodes = culprit.cut.nodes;
    const bool has_body = nodes.size() == 1 && culprit.prober.graph().node(nodes.front()).has_body;
    if (!has_body || !search_inside(culprit, nodes.front(), on_culprit))
      on_culprit(std::move(culprit), compiles);
  };
}

} // namespace culpa
