#pragma once

#include "culpa/hunt/case.h"

namespace culpa {

/// The installed back ends whose library is none of those that `prober` compares, in the order of
/// `authorities`. Each is started only when it is asked for.
class Witnesses {
public:
  enum class Order : uint8_t { FastestFirst, PlainFirst };
  Witnesses(const Prober& prober, Order order);

  /// A prober for the next one, against the same reference.
  std::optional<Prober> next();

private:
  const Prober& prober_;
  std::vector<Authority> untried_;
};

struct Ruling {
  Blame blame = Blame::Unclear;
  /// One that sided with whoever is right.
  std::shared_ptr<Backend> witness;
  std::string note;
};

/// Asks other back ends who is right, since references have bugs too.
Ruling assign_blame(const Case& culprit);

/// The same culprit as a case against the reference, with the witness's values as the expected
/// ones.
std::optional<Case> turn_on_reference(const Case& culprit, std::shared_ptr<Backend> witness);

} // namespace culpa
