#pragma once

#include <map>
#include <string>
#include <string_view>

namespace culpa {

/// A back end and its options, written `name[:key=value,...]`.
struct Spec {
  /// A value that holds commas goes in double quotes, within which "" is one quote.
  /// Throws `Error`.
  static Spec parse(std::string_view text);

  /// Text that parses back to this.
  std::string text() const;
  /// The option's value, or nothing.
  std::string option(const std::string& key) const;
  /// With these options set, over any that it has.
  Spec with(const std::map<std::string, std::string>& others) const;

  std::string name;
  std::map<std::string, std::string> options;
};

} // namespace culpa
