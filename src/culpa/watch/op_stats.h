#pragma once

#include "culpa/watch/call_check.h"
#include "culpa/watch/filter.h"

namespace culpa {

/// Statistics on the calls of one op or kernel. Its size does not grow with their number.
class OpStats {
public:
  OpStats(std::string name, std::string op);

  void count_call() { ++row_.tally->calls; }
  void mark_unchecked(std::string_view reason);
  void add(const CallCheck& check);
  /// `drift` compares a result with its value in a run that used only the reference.
  void add_drift(const Judgement& drift);

  Filter::History& history() { return history_; }
  /// Calls that have not been judged yet count as unchecked.
  Row row() const;

private:
  Row row_;
  std::optional<Grade> grade_;
  Filter::History history_;
};

} // namespace culpa
