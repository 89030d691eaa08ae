#include "culpa/hunt/skipped_rounding.h"

#include <algorithm>
#include <cmath>

#include "culpa/compare/compare.h"
#include "culpa/hunt/open_ops.h"
#include "culpa/numerics/judge.h"
#include "culpa/reduce/example.h"

namespace culpa {
namespace {

/// Flipped steps leave a little of the error unexplained.
constexpr double kLeftOver = 0.1;

/// What `dequantise` would give if nothing were rounded. What was clipped stays clipped.
std::optional<Tensor> unrounded(const Values& values, const Node& quantise,
                                const Node& dequantise) {
  const Tensor *before = values.find(quantise.inputs[0].value),
               *scale = values.find(quantise.inputs[1].value),
               *after = values.find(dequantise.outputs[0]);
  if (!before || !scale || !after || !same_type(*before, *after) || is_integral(after->dtype()) ||
      scale->size() == 0)
    return std::nullopt;
  const std::vector<double> exact = to_doubles(*before);
  const double step = std::ranges::max(to_doubles(*scale));
  return reduce::mapped(*after, [&](double rounded, size_t k) {
    return std::abs(exact[k] - rounded) <= step / 2 ? exact[k] : rounded;
  });
}

bool explains(const std::vector<Tensor>& outputs, const Case& culprit) {
  for (size_t k = 0; const Evidence& evidence : culprit.outcome.evidence) {
    const Tensor& other = outputs[k++];
    if (evidence.judgement.grade != Grade::Fail)
      continue;
    if (evidence.judgement.flaw != Flaw::Value || !evidence.actual ||
        !same_type(*evidence.actual, other))
      return false;
    const auto error_from = [&](const Tensor& expected) {
      return compare(*evidence.actual, expected, {}).rms_error;
    };
    if (!(error_from(other) < kLeftOver * error_from(culprit.cut.values->at(evidence.value))))
      return false;
  }
  return true;
}

} // namespace

std::optional<NodeId> skipped_rounding(const Case& culprit) {
  if (!culprit.outcome.has_wrong_results() || culprit.prober.earlier)
    return std::nullopt;
  const Prober& prober = culprit.prober;
  const Cut& cut = culprit.cut;
  const auto is_quantisation = [&](NodeId id) {
    return holds(cut.nodes, id) && prober.graph().node(id).is_quantisation;
  };
  for (const NodeId id : cut.nodes) {
    const Node& node = prober.graph().node(id);
    const NodeId source =
        is_quantisation(id) ? prober.graph().value(node.inputs[0].value).producer : kNoNode;
    // Where the model returns the rounded value, the rounding is what it is for.
    if (!is_quantisation(source) || std::ranges::count(cut.outputs, node.outputs[0]) > 0)
      continue;
    if (const auto answer = unrounded(*cut.values, prober.graph().node(source), node))
      if (const auto outputs = outputs_after(*prober.model, *prober.reference, cut, id, {*answer});
          outputs && explains(*outputs, culprit))
        return source;
  }
  return std::nullopt;
}

} // namespace culpa
