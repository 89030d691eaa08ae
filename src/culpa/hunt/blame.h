#pragma once

#include "culpa/hunt/case.h"

namespace culpa {

/// The installed back ends whose library is none of those that `prober` compares, the most trusted
/// first. Each is started only when it is asked for.
class Oracles {
public:
  /// They are trusted at least as far as `least`. They take `format`, which is that of the model
  /// unless it is given.
  explicit Oracles(const Prober& prober, TrustLevel least = TrustLevel::Optimising,
                   const std::string& format = "");

  /// A prober for the next one, against the same reference.
  std::optional<Prober> next();
  /// Has the next one import its framework meanwhile.
  void prepare_next() const;

private:
  void add(const std::vector<Oracle>& oracles);
  /// Looking for installed plug-ins takes a process, so it waits until the others have run out.
  bool add_installed();

  const Prober& prober_;
  TrustLevel least_;
  std::string format_;
  bool has_installed_ = false;
  std::vector<Oracle> untried_;
};

/// How far the library of `backend` is trusted as an oracle.
TrustLevel trust_in(const Prober& prober, Backend& backend);

/// Whether the prober's reference defines what the model means, as eager PyTorch does.
bool is_definitive(const Prober& prober);

struct BlameDecision {
  Blame blame = Blame::Unclear;
  /// One that sided with whoever is right.
  std::shared_ptr<Backend> oracle;
  std::string note;
};

/// Starts the back end that `assign_blame` will ask first about wrong results, without waiting.
void start_first_oracle(const Prober& prober);

/// Asks other back ends who is right, since references have bugs too. Throws an `Error` if the
/// nodes are invalid.
BlameDecision assign_blame(const Case& culprit);

/// The same culprit as a case against the reference, with the oracle's values as the expected
/// ones.
std::optional<Case> as_case_against_reference(const Case& culprit, std::shared_ptr<Backend> oracle);

/// Whether the target gives what the reference gives in a wider format. Some of eager's own 16-bit
/// kernels round more often than one op's noise allows for, and LiteRT's integer sums can overflow.
bool is_closer_to_wider_result(const Case& culprit);

} // namespace culpa
