#include "culpa/numerics/open_results.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "culpa/compare/compare.h"
#include "culpa/numerics/precision.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/gather.h"

namespace culpa {
namespace {

/// The most other answers that are tried for one op.
constexpr size_t kMostTurns = 8;
/// Another answer can change the order of a sum, which moves it by about so many ULPs.
constexpr double kReorderingUlps = 4;

/// The views of `whole` that a program may hand on under another shape: all of it, its leading
/// part, or its transpose. Requires a contiguous tensor.
std::vector<Tensor> views_of(const Tensor& whole, const Shape& shape) {
  std::vector<Tensor> views;
  if (element_count(shape) == whole.size()) {
    views.push_back(whole.reshape(shape));
  } else if (std::ranges::equal(shape, whole.shape(), std::less_equal())) {
    Tensor& part = views.emplace_back(whole);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      part = part.slice(axis, 0, shape[axis]);
  }
  if (whole.rank() >= 2) {
    std::vector<size_t> order(whole.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.back(), order[order.size() - 2]);
    if (Tensor transposed = whole.permute(order); transposed.shape() == shape)
      views.push_back(std::move(transposed));
  }
  return views;
}

/// Applies `change` to each element of `actual`, given those of the other two. All have one type.
template <typename Change>
Tensor changed(const Tensor& actual, const Tensor& expected, const Tensor& other, Change change) {
  const auto apply = [&](auto read) {
    auto numbers = read(actual);
    const auto ours = read(expected), others = read(other);
    for (size_t i = 0; i < numbers.size(); ++i)
      numbers[i] = change(numbers[i], ours[i], others[i]);
    Tensor result(actual.dtype(), actual.shape());
    store(result, 0, numbers);
    return result;
  };
  return is_integral(actual.dtype()) ? apply(to_integers) : apply(to_doubles);
}

/// `actual`, made to differ from `expected` as it now differs from `other`.
Tensor translated(const Tensor& actual, const Tensor& expected, const Tensor& other) {
  return changed(actual, expected, other, [&]<typename T>(T got, T ours, T theirs) {
    if constexpr (std::is_floating_point_v<T>) {
      if (agree(got, theirs))
        return ours;
      if (is_continuous(actual.dtype()) && std::isfinite(ours + (got - theirs)))
        return ours + (got - theirs);
    }
    return got == theirs ? ours : got == ours ? theirs : got;
  });
}

/// `actual`, with the expected elements wherever `other` differs from them by more than rounding.
Tensor masked(const Tensor& actual, const Tensor& expected, const Tensor& other) {
  const DType dtype = component_of(actual.dtype());
  const double typical = compare(other, expected, {}).rms_expected;
  return changed(actual, expected, other, [&]<typename T>(T got, T ours, T theirs) {
    if constexpr (std::is_floating_point_v<T>) {
      const bool rounds = is_continuous(dtype) && std::isfinite(ours);
      const double rounding =
          rounds ? kReorderingUlps * ulp(dtype, std::max(std::abs(ours), typical)) : 0;
      return error_between(ours, theirs) > rounding ? ours : got;
    }
    return ours == theirs ? got : ours;
  });
}

/// The target's results, as they are brought into the form that the reference chose.
class Reconciler {
public:
  Reconciler(const OpenOps& open, ProgramResults program)
      : open_(open), program_(std::move(program)), actual_(program_.pairs.size()) {
    for (size_t k = 0; k < actual_.size(); ++k)
      if (ResultPair& pair = program_.pairs[k];
          pair.actual && pair.expected && same_type(*pair.actual, *pair.expected)) {
        actual_[k] = *pair.actual;
        pair.actual = &actual_[k];
        comparable_.push_back(k);
      }
  }
  Reconciler(const Reconciler&) = delete;
  Reconciler& operator=(const Reconciler&) = delete;

  const ProgramResults& program() const { return program_; }
  /// Whether the results have changed since this was last asked.
  bool take_change() { return std::exchange(has_changed_, false); }

  /// Follows the op's answer on the target. False if it had a choice, and no result shows it.
  bool follow(size_t position) {
    const OpenOp& op = open_.ops[position];
    const std::vector<Tensor> other = other_answer(op, 1);
    OpenOp followed = op;
    bool had_choice = false, is_shown = false;
    for (size_t k = 0; k < op.results.size(); ++k) {
      if (identical(other[k], op.results[k]))
        continue;
      had_choice = true;
      if (const std::optional<Tensor> shown = on_target(op.results[k])) {
        followed.results = nearest_answer(followed, k, *shown);
        is_shown = true;
      }
    }
    if (!std::ranges::equal(followed.results, op.results, identical))
      adjust(position, followed.results, translated);
    return is_shown || !had_choice;
  }

  /// Sets aside the elements that other answers of the op change.
  void mask(size_t position) {
    // The first turn changes every choice. If that reaches no result, the others will not.
    for (size_t turns = 1; turns <= kMostTurns; ++turns)
      if (!adjust(position, other_answer(open_.ops[position], turns), masked) && turns == 1)
        return;
  }

private:
  const Tensor& expected(size_t k) const { return *program_.pairs[k].expected; }

  /// What the target has in place of an op's result, if the program hands that on.
  std::optional<Tensor> on_target(const Tensor& result) const {
    std::optional<Tensor> found;
    for (const size_t k : comparable_) {
      const DType dtype = expected(k).dtype();
      if (is_complex(dtype) || expected(k).size() == 0 || expected(k).size() > result.size())
        continue;
      Tensor copy = cast(result, result.dtype());
      for (Tensor view : views_of(copy, expected(k).shape()))
        if (identical(cast(view, dtype), expected(k)) && dtype != DType::Bool) {
          assign(view, cast(actual_[k], result.dtype()));
          if (!identical(actual_[k], expected(k)))
            return copy;
          found = copy; // Another op with the same answer may have made this one.
          break;
        }
    }
    return found;
  }

  /// Whether the answer reaches any result.
  bool adjust(size_t position, const std::vector<Tensor>& answer,
              Tensor (*change)(const Tensor&, const Tensor&, const Tensor&)) {
    const std::optional<std::vector<Tensor>> others = open_.rerun(position, answer);
    bool reaches = false;
    for (const size_t k : comparable_)
      if (others && k < others->size() && same_type((*others)[k], expected(k)) &&
          !identical((*others)[k], expected(k))) {
        Tensor adjusted = change(actual_[k], expected(k), (*others)[k]);
        reaches |= !identical(adjusted, actual_[k]);
        actual_[k] = std::move(adjusted);
      }
    has_changed_ |= reaches;
    return reaches;
  }

  const OpenOps& open_;
  ProgramResults program_;
  std::vector<Tensor> actual_;
  /// The positions of the results that have the right type.
  std::vector<size_t> comparable_;
  bool has_changed_ = false;
};

bool fails(const Assessment& assessment) { return assessment.judgement.grade == Grade::Fail; }

} // namespace

bool any_in_doubt(std::span<const Assessment> assessments) {
  return std::ranges::any_of(
      assessments, [](const Assessment& each) { return each.judgement.grade >= Grade::Suspect; });
}

void allow_for(const OpenOps& open, const ProgramResults& program, const JudgeProgram& judge,
               std::vector<Assessment>& assessments) {
  Reconciler reconciler(open, program);
  std::vector<size_t> hidden;
  for (size_t position = 0; position < open.ops.size(); ++position)
    if (!reconciler.follow(position))
      hidden.push_back(position);
  if (reconciler.take_change())
    assessments = judge(reconciler.program());
  if (std::ranges::none_of(assessments, fails))
    return;

  for (const size_t position : hidden)
    reconciler.mask(position);
  if (!reconciler.take_change())
    return;
  std::vector<Assessment> rest = judge(reconciler.program());
  for (size_t k = 0; k < assessments.size(); ++k)
    if (fails(assessments[k]) && fails(rest[k]))
      assessments[k] = std::move(rest[k]);
    else if (fails(assessments[k]))
      assessments[k] = {
          .judgement = {.grade = Grade::Unchecked},
          .reason =
              "it differs only where it depends on a choice that an op leaves open, such as a tie"};
}

} // namespace culpa
