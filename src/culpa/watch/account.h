#pragma once

#include "culpa/watch/filter.h"
#include "culpa/watch/trial.h"

namespace culpa {

/// How the calls of one op or kernel have fared. Its size does not grow with their number.
class Account {
public:
  Account(std::string name, std::string op);

  void count_call() { ++row_.tally->calls; }
  void excuse(std::string_view reason);
  void enter(const Trial& trial);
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
