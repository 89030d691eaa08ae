#pragma once

#include "culpa/finding/finding.h"
#include "culpa/hunt/context.h"

namespace culpa {

/// Holds a float16 or quantised ONNX model, on the target, against its source, on the reference.
/// The samples fit the source; with none, they are made. Throws `Error` if the job cannot be done.
Report check_conversion(const Model& converted, const Model& source, const std::string& source_name,
                        const std::vector<Sample>& samples, HuntContext& context);

} // namespace culpa
