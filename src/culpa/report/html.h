#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

/// The report as one web page that loads nothing. Only its table of rows needs JavaScript. Its
/// links expect it to lie beside the culprits' folders.
std::string render_html(const Report& report);

} // namespace culpa
