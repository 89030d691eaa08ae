#include "culpa/hunt/formats.h"

#include "culpa/numerics/precision.h"
#include "culpa/support/text.h"

namespace culpa {

Formats::Formats(const Graph& graph, const Values& values) {
  for (ValueId id = 0; id < graph.values().size(); ++id) {
    const Tensor* tensor = values.find(id);
    if (!tensor || tensor->dtype() == DType::Bool)
      continue;
    has_quantised_values |= graph.value(id).is_quantised;
    if (const int bits = bit_width(tensor->dtype()); bits <= 8) {
      ++quantised;
      quantised_bits = std::min(quantised_bits, bits);
    } else if (is_continuous(tensor->dtype()) && graph.value(id).known == Known::AtRunTime) {
      coarsest = coarser(coarsest, tensor->dtype());
    }
  }
  // These weights are packed into bytes.
  for (const Node& node : graph.nodes())
    if (node.is_matrix_product && contains_word(node.attributes, "bits=4"))
      quantised_bits = std::min(quantised_bits, 4);
}

bool Formats::is_narrower_than(const Formats& source) const {
  return is_quantised_from(source) || coarser(source.coarsest, coarsest) != source.coarsest;
}

void Formats::allow_for(const Formats& source, ComparePolicy& policy) const {
  policy.allow(coarsest);
  if (is_quantised_from(source))
    policy.weighted_bits = quantised_bits;
  policy.quantises_values = has_quantised_values;
}

} // namespace culpa
