#pragma once

#include <vector>

#include "culpa/hunt/prober.h"

namespace culpa {

/// A piece with wrong results, and how it was judged.
struct Failing {
  Piece piece;
  Outcome outcome;
  /// Its error has no one source: it barely fails, and with a node less it barely passes.
  bool is_gradual = false;
};

/// Drops nodes from pieces with wrong results until none has a node to spare. Each compile tries
/// many smaller versions of every piece, so most take two.
std::vector<Failing> narrow(const Prober& prober, std::vector<Failing> pieces);

} // namespace culpa
