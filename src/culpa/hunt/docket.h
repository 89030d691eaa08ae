#pragma once

#include <map>
#include <vector>

#include "culpa/hunt/case.h"

namespace culpa {

/// The confirmed culprits of a hunt, and the work that follows their finding.
class Docket {
public:
  explicit Docket(HuntContext& context) : context_(context) {}

  /// Settles the blame, once for each family of repeats.
  Case rule_on(Case culprit);
  void add(Case culprit);

  /// Names the guilty passes, once for each family.
  void name_passes();
  /// Shrinks the first of each family, and writes a folder for every culprit. If the hunt has been
  /// stopped, the folders are written all the same, unshrunk.
  void write_reproducers();

  const std::vector<Case>& cases() const { return cases_; }

private:
  struct Family {
    size_t number = 0;
    Blame blame = Blame::Unclear;
    std::shared_ptr<Backend> witness;
    std::string note;
  };

  void write_reproducer_of(size_t index, bool is_first_of_family);

  HuntContext& context_;
  std::vector<Case> cases_;
  std::map<std::string, Family> families_;
};

} // namespace culpa
