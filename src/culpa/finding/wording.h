// Findings in plain sentences, the same wherever they are shown.
#pragma once

#include "culpa/finding/error_size.h"

namespace culpa {

/// As in "onnxruntime 1.32.0", or "openvino 2026.5.1 (precision=f32)".
std::string label(const BackendRecord& backend);

/// As in "Sub node 'n4'", or "6 nodes (Pow, ReduceMean, Add, Sqrt, Div and Mul)".
std::string subject(const Finding& finding);
/// As in "gives wrong values on", to stand between a back end and a subject.
std::string_view predicate(const Finding& finding);
/// As in "wrong values", or "a wrong dtype".
std::string_view problem_of(const Finding& finding);
/// A back end's message, cut to the one or two lines that say what went wrong.
std::string gist_of(std::string_view message);

/// For one of `Finding::passes`: "without FuseReluClip", or for a setting "with cpp.simdlen=1".
std::string switched_off(const std::string& pass);

/// One sentence that tells the whole result.
std::string headline(const Report& report);

/// As in "ReduceMean<axes=[-1]>(float32[4, 4]) -> float32[4]".
std::string summary(const NodeRecord& node);
/// As in "in module encoder.norm, at model.py:12". Empty if neither is known.
std::string whereabouts(const NodeRecord& node);
/// As in "'aten.log.default', call 7, at model.py:12".
std::string summary(const CallRecord& call);
/// All about one failing call that a hook saw, for a warning or an exception.
std::string complaint(const Finding& finding, const BackendRecord& target);
/// The finding's notes, after sentences on its passes, its flakiness and the call that fails.
Strings remarks(const Finding& finding);

} // namespace culpa
