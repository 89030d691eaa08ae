#include "culpa/compare/explain.h"

#include <fmt/format.h>

#include "culpa/tensor/elements.h"

namespace culpa {

std::string explain(const Comparison& comparison, const Tensor& actual, const Tensor& expected,
                    Tolerance tolerance) {
  std::string text =
      fmt::format("{} of {} elements ({:.3g}%) of {} differ beyond rtol={}, atol={}",
                  comparison.mismatches, comparison.elements, 100 * comparison.mismatch_share(),
                  describe(expected), tolerance.rtol, tolerance.atol);
  const auto add_line = [&](std::string_view label, const auto& value) {
    text += fmt::format("\n  {:<24}{}", label, value);
  };
  const auto element_at = [&](int64_t index) {
    return fmt::format("at [{}]: got {}, expected {}",
                       fmt::join(unravel(index, expected.shape()), ", "),
                       format_element(actual, index), format_element(expected, index));
  };
  const auto add_worst = [&](std::string_view label, WorstError worst) {
    if (worst.index >= 0)
      add_line(label, fmt::format("{:.6g} {}", worst.error, element_at(worst.index)));
  };

  if (comparison.first_mismatch >= 0)
    add_line("first mismatch", element_at(comparison.first_mismatch));
  if (comparison.nan_disagreements > 0)
    add_line("NaN disagreements", comparison.nan_disagreements);
  if (comparison.infinity_disagreements > 0)
    add_line("infinity disagreements", comparison.infinity_disagreements);
  add_worst("worst absolute error", comparison.absolute);
  add_worst("worst relative error", comparison.relative);
  if (!is_integral(expected.dtype()))
    add_worst("worst error in ULPs", comparison.ulps);
  if (comparison.rms_error > 0) {
    add_line("RMS error", fmt::format("{:.6g}", comparison.rms_error));
    add_line("cosine", fmt::format("{:.9g}", comparison.cosine));
  }
  return text;
}

} // namespace culpa
