// The web page's figures, as inline SVG. They take their colours from its style sheet.
#pragma once

#include "culpa/finding/finding.h"
#include "culpa/report/markup.h"

namespace culpa {

// Each gives nothing where there is nothing to draw.

/// The guilty nodes among their neighbours, with data flowing down.
Markup draw_sketch(const Sketch& sketch);
/// Where in the tensor the errors lie.
Markup draw_error_map(const Picture& picture);
/// The errors of a sample of elements, against their expected values.
Markup draw_errors_by_value(const Picture& picture);
/// The error along the model, local beside accumulated: against noise where that was measured, and
/// relative to the values. The size does not grow with the number of rows.
Markup draw_trends(const Report& report);

} // namespace culpa
