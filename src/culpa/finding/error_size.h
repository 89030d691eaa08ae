// How far a result is off, in words that need no knowledge of scores and limits.
#pragma once

#include "culpa/finding/finding.h"

namespace culpa {

/// A share to two digits, as in "1.5%" or "0.00002%".
std::string percent(double share);
/// Two digits, with an exponent only where more than six zeros would have to be counted, as in
/// "5100" or "6.5e+06".
std::string roughly(double number);

/// As in "about 1% off, where rounding explains 0.0002%; 16 of 16 elements of float32[4, 4]
/// differ, by up to 0.9".
std::string summary(const Mismatch& mismatch);
/// As in "[0, 3]: expected 1.5, got 2".
std::string summary(const ElementRecord& element);

} // namespace culpa
