#include "culpa/finding/error_size.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace culpa {
namespace {

/// With a smaller share of wrong elements, their number says more than the error of the whole.
constexpr double kWidespread = 0.1;

/// As in "4 of 32 elements of float32[4, 8] differ".
std::string share_of_elements(int64_t count, const Mismatch& mismatch) {
  return fmt::format("{} of {} of {} {}", count, counted(mismatch.elements, "element"),
                     mismatch.expected_type, count == 1 ? "differs" : "differ");
}

/// Whether rounding has a size here. It has none for integers, or under a given tolerance.
bool has_noise(const Mismatch& mismatch) {
  return std::isfinite(mismatch.rms_limit) && std::isfinite(mismatch.worst_score) &&
         mismatch.worst_score > 0;
}

bool is_widespread(const Mismatch& mismatch) {
  return mismatch.relative_rms_error > 0 && std::isfinite(mismatch.relative_rms_error) &&
         static_cast<double>(mismatch.mismatches) >=
             kWidespread * static_cast<double>(mismatch.elements);
}

/// What rounding explains is this same error, scaled down until it is as large as the noise.
std::string size_of_error(const Mismatch& mismatch) {
  std::string size = fmt::format("about {} off", percent(mismatch.relative_rms_error));
  if (!has_noise(mismatch) || mismatch.rms_score <= 1)
    return size;
  return fmt::format("{}, where rounding explains {}", size,
                     percent(mismatch.relative_rms_error / mismatch.rms_score));
}

} // namespace

std::string percent(double share) {
  return std::isfinite(share) ? roughly(100 * share) + '%' : fmt::format("{}", share);
}

std::string roughly(double number) {
  std::string text = fmt::format("{:.2g}", number);
  if (!contains(text, "e") || number < 1e-7 || number >= 1e6)
    return text;
  const double rounded = parse_number(text).value_or(number);
  text = fmt::format("{:.{}f}", rounded, number < 1 ? 8 : 0);
  return number < 1 ? text.substr(0, text.find_last_not_of('0') + 1) : text;
}

std::string summary(const Mismatch& mismatch) {
  if (mismatch.actual_type != mismatch.expected_type)
    return fmt::format("expected {}, got {}", mismatch.expected_type, mismatch.actual_type);
  if (mismatch.non_finite_disagreements > 0)
    return fmt::format("{} in being NaN or infinite{}",
                       share_of_elements(mismatch.non_finite_disagreements, mismatch),
                       mismatch.mismatches > mismatch.non_finite_disagreements
                           ? fmt::format(", and {} more by up to {:.3g}",
                                         mismatch.mismatches - mismatch.non_finite_disagreements,
                                         mismatch.max_absolute_error)
                           : "");
  if (mismatch.common_factor && mismatch.rms_score <= mismatch.rms_limit &&
      mismatch.worst_score <= mismatch.worst_limit)
    return fmt::format("all of {} is {:.4g} times the expected result, which rounding does not "
                       "explain",
                       mismatch.expected_type, *mismatch.common_factor);
  if (mismatch.mismatches == 0) // A suspect, which is noisier than usual and within the limits.
    return size_of_error(mismatch);

  std::string elements = share_of_elements(mismatch.mismatches, mismatch);
  if (mismatch.max_absolute_error > 0)
    elements += fmt::format(", by up to {:.3g}", mismatch.max_absolute_error);
  if (has_noise(mismatch))
    return is_widespread(mismatch)
               ? fmt::format("{}; {}", size_of_error(mismatch), elements)
               : fmt::format("{}; the worst error is {} times what rounding explains", elements,
                             roughly(mismatch.worst_score));
  if (std::isfinite(mismatch.worst_score) && mismatch.worst_score > 0)
    return fmt::format("{}{}; the worst error is {} times the tolerance",
                       is_widespread(mismatch) ? size_of_error(mismatch) + "; " : "", elements,
                       roughly(mismatch.worst_score));
  return elements;
}

std::string summary(const ElementRecord& element) {
  return fmt::format("[{}]: expected {}, got {}", fmt::join(element.index, ", "), element.expected,
                     element.actual);
}

} // namespace culpa
