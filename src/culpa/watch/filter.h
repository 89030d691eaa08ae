#pragma once

#include <optional>
#include <unordered_set>

#include "culpa/support/text.h"

namespace culpa {

/// Decides which calls are checked.
class Filter {
public:
  enum class Once : uint8_t { No, PerName, PerSignature };

  struct Rules {
    /// Each is a part of a name, or with wildcards a pattern for the whole.
    Strings only;
    Strings skip;
    size_t skip_first = 0;
    Once once = Once::No;
    /// Checks one in so many of each name's calls, starting with the first that is not skipped.
    size_t every = 1;
  };

  /// What the filter remembers of a name.
  struct History {
    std::optional<bool> is_wanted;
    /// The calls that the rules before `every` let through.
    size_t eligible = 0;
    std::unordered_set<size_t> signatures;
  };

  explicit Filter(Rules rules) : rules_(std::move(rules)) {}

  bool needs_signatures() const { return rules_.once == Once::PerSignature; }
  /// Why the run's call of this number is to go unchecked. Empty if it is to be checked.
  std::string_view reason_to_skip(size_t number, const std::string& name,
                                  std::string_view signature, History& history) const;

private:
  Rules rules_;
};

} // namespace culpa
