#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

/// What a bug report says besides the finding. `expected` and `steps` are Markdown.
struct IssueParts {
  BackendRecord target;
  /// The interpreter, if it is known.
  std::string environment;
  std::string expected;
  std::string steps;
  std::string script_name;
  std::string script;
};

/// A bug report in Markdown, ready to paste.
std::string issue_text(const Finding& finding, const IssueParts& parts);

/// Text that Markdown and HTML leave alone.
std::string plain_markdown(std::string_view text);

} // namespace culpa
