// The blocks that the web page is made of.
#pragma once

#include "culpa/finding/finding.h"
#include "culpa/report/markup.h"

namespace culpa {

/// A block of code with a button that copies it. Nothing, if there is no code.
Markup copyable(std::string_view code);
/// Nothing, if there are no lines.
Markup bullets(const Strings& lines);

/// The back end's words, or how the result differs, with its figures.
Markup evidence_of(const std::string& message, const std::optional<Mismatch>& mismatch);
/// All about one finding: its nodes, its evidence and its reproducer.
Markup account_of(const Finding& finding);

/// The report's rows as data, with the controls and the empty table that the script fills.
Markup browsable_rows(const Report& report);

} // namespace culpa
