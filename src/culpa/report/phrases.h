// What more than one rendering of a report says.
#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

Strings names_of(const Finding& finding);
/// As in "culprit 2: mul_4, in module layers.1.mlp", for the culprit at `index`.
std::string repeat_title(const Finding& finding, size_t index, size_t most_names);
/// The positions of the findings that share each group, in order.
std::map<size_t, std::vector<size_t>> groups_of(const std::vector<Finding>& findings);

/// Saved tensors and second models are wrong through no back end's fault.
inline bool has_blame(const Report& report) {
  return !report.diff && !report.conversion && !report.alignment;
}
/// As in "the target is to blame, as openvino 2026.5.1 confirms".
std::string blame_of(const Finding& finding);
/// As in "Inside 'loop' > 'if':".
std::string whereabouts(const Finding& finding);
/// The `summary` of one of a finding's nodes, or the type of a saved tensor that stands for one.
std::string signature_of(const Finding& finding, const NodeRecord& node);
/// One line for each finding.
Strings in_brief(const std::vector<Finding>& findings);
/// The heading over a failure that belongs to no culprit.
std::string_view whole_title(const Report& report);

/// One line for each reason, with up to `most` of the names that it holds for.
Strings unchecked_lines(const Report& report, size_t most);
/// Which calls made the first NaN and the first infinity.
Strings non_finite_lines(const WatchRecord& watch);
/// As in "0.12% after 'aten.mm.default', call 7".
Strings growth_lines(const WatchRecord& watch);
/// The tensors that only one side has, up to `most` for each.
Strings unmatched_lines(const DiffRecord& diff, size_t most);
/// The tensors that were matched by their values, and those that differ after the first.
Strings renamed_lines(const DiffRecord& diff);
Strings downstream_lines(const DiffRecord& diff, size_t most);
/// How much of each model was matched.
std::string coverage_of(const AlignmentRecord& alignment);
/// The first overflow, and up to `most` of the nodes to keep in float32.
Strings conversion_lines(const ConversionRecord& conversion, size_t most);

inline constexpr std::string_view kHealed =
    "With the culprits replaced by the reference's values, the whole model passes.";
/// As in "12 nodes, 6 compiles, 2.4 s. Reference: onnx 1.20.0."
std::string effort(const Report& report);

} // namespace culpa
