#pragma once

#include <functional>

#include "culpa/frontends/onnx/import.h"
#include "culpa/graph/model.h"

namespace culpa::onnx {

/// Makes a model out of a ModelProto's bytes.
using Load = std::function<std::shared_ptr<const Model>(std::string_view)>;

/// The function that a node calls, the branches of an If with the taken one first, or the body of
/// a Loop or Scan with a sample for each of its first iterations.
std::vector<Body> open_bodies(const Imported& model, NodeId node, const Values& values,
                              const Evaluate& evaluate, const Load& load);

} // namespace culpa::onnx
