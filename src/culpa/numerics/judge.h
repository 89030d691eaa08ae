#pragma once

#include <tuple>

#include "culpa/numerics/error_bound.h"

namespace culpa {

/// In rising order of concern.
enum class Grade : uint8_t { Pass, Unchecked, Suspect, Fail };

/// The spelling of the report format.
std::string_view name_of(Grade grade);

/// What is wrong with a result that does not pass. Its type is its dtype and its shape.
enum class Flaw : uint8_t { Value, NonFinite, Type };

struct Judgement {
  Grade grade = Grade::Pass;
  Flaw flaw = Flaw::Value;
  Score score;
  Limits limits;
  /// RMS error over RMS magnitude.
  double relative_error = 0;
  /// The factor, less 1, by which the whole result is scaled. Zero unless it is past its limit.
  double common_factor = 0;
  /// The smallest error that would fail, as a share of each element's value.
  double sensitivity = 0;
  /// Elements that may be flipped steps, though no rerun flipped them.
  int64_t strays = 0;
  /// Elements whose score is past the limit for the RMS or, if there is none, for the worst.
  int64_t mismatches = 0;
  /// The row-major positions of the five highest scores, highest first.
  std::vector<int64_t> worst;

  /// The larger of the two scores and the factor, as a multiple of its failing limit.
  double severity() const;
  /// Orders judgements by rising concern.
  auto rank() const { return std::tuple(grade, flaw, severity(), score.rms); }
};

bool same_type(const Tensor& a, const Tensor& b);

/// Whether the tensors have one type and the same bytes. It stops at the first that differs.
bool same_bytes(const Tensor& a, const Tensor& b);

/// Whether the tensors have one type and equal elements, taking NaN as equal to NaN.
bool identical(const Tensor& a, const Tensor& b);

/// Scores a tensor against one given bound; `judge_results` is what chooses the bound. Shape and
/// dtype come first. NaN and infinity must agree in place. The result is unchecked where the noise
/// is so large that all zeros would pass.
Judgement judge(const Tensor& actual, const Tensor& expected, const ErrorBound& bound);

/// The `relative_error` that `judge` would find, at a fraction of its cost. It is infinite if the
/// types differ, or if NaN or infinity disagree.
double relative_error(const Tensor& actual, const Tensor& expected);

/// A boolean tensor that is true where the error is past the limit. Requires equal types.
Tensor wrong_elements(const Tensor& actual, const Tensor& expected, const ErrorBound& bound);

enum class NonFinite : uint8_t { Nan, Infinity, Either };
bool has(const Tensor& tensor, NonFinite sought);
/// Whether a tensor has elements, and every one is NaN.
bool is_all_nan(const Tensor& tensor);

} // namespace culpa
