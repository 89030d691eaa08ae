#pragma once

#include "culpa/watch/call_check.h"
#include "culpa/watch/filter.h"

namespace culpa {

/// How the calls of one op or kernel have fared. Its size does not grow with their number.
class OpStats {
public:
  OpStats(std::string name, std::string op);

  void count_call() { ++row_.tally->calls; }
  void mark_unchecked(std::string_view reason);
  void enter(const CallCheck& trial);
  void enter_drift(const Judgement& drift);

  Filter::Memory& memory() { return memory_; }
  /// Calls that have had no verdict yet count as unchecked.
  Row row() const;

private:
  Row row_;
  std::optional<Grade> grade_;
  Filter::Memory memory_;
};

} // namespace culpa
