#pragma once

#include "culpa/backend/backend.h"
#include "culpa/finding/finding.h"

namespace culpa {

/// A bug report in Markdown, ready to paste.
std::string issue_text(const Finding& finding, const BackendInfo& target,
                       const BackendRecord& reference, std::string_view model_file,
                       std::string_view script);

} // namespace culpa
