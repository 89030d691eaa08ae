#pragma once

#include <map>
#include <string>
#include <string_view>

namespace culpa {

/// A back end and its options, written `name[:key=value,...]`. The name may be the path of a Python
/// file.
struct Spec {
  using Options = std::map<std::string, std::string>;

  /// A value that holds commas goes in double quotes, within which "" is one quote.
  /// Throws `Error`.
  static Spec parse(std::string_view text);

  /// Text that parses back to this.
  std::string text() const;
  /// The option's value, or nothing.
  std::string option(const std::string& key) const;
  /// With these options set, over any that it has.
  Spec with(const Options& others) const;
  /// The options that go to the back end: all but those that tell culpa where to run it.
  Options own_options() const;
  /// As a report gives it, which is without a pickled function.
  Spec shown() const;

  std::string name;
  Options options;
};

} // namespace culpa
