#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

/// What a bug report says besides the finding.
struct IssueParts {
  BackendRecord target;
  BackendRecord reference;
  /// As in "numpy: 2.3.0".
  Strings versions;
  /// In Markdown.
  std::string steps;
  std::string script;
};

/// What is wrong, as in "tvm 0.26 gives wrong values on Div node 'half'".
std::string title_of(const Finding& finding, const BackendRecord& target);

/// A bug report in Markdown, ready to paste.
std::string issue_text(const Finding& finding, const IssueParts& parts);

} // namespace culpa
