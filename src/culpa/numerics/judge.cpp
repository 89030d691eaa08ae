#include "culpa/numerics/judge.h"

#include <cmath>
#include <limits>

#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

constexpr size_t kWorstKept = 5;

/// Gathers the scores of a tensor's elements.
class Tally {
public:
  explicit Tally(const Limits& limits)
      : limits_(limits), mismatch_(std::min(limits.failing.rms, limits.failing.worst)) {}

  void add(double error, double noise) {
    ++count_;
    if (error == 0 || noise == kInfinity)
      return;
    const double score = error / noise;
    squares_ += score * score;
    worst_ = std::max(worst_, score);
    mismatches_ += score > mismatch_;
    outliers_ += score > limits_.failing.worst;
  }

  Score score() const { return {count_ > 0 ? std::sqrt(squares_ / count_) : 0, worst_}; }
  int64_t mismatches() const { return mismatches_; }

  Grade grade() const {
    if (outliers_ > limits_.strays || score().rms > limits_.failing.rms)
      return Grade::Fail;
    if (worst_ > limits_.healthy.worst || score().rms > limits_.healthy.rms)
      return Grade::Suspect;
    return Grade::Pass;
  }

private:
  Limits limits_;
  double mismatch_;
  double count_ = 0;
  double squares_ = 0;
  double worst_ = 0;
  int64_t mismatches_ = 0;
  int64_t outliers_ = 0;
};

/// The positions of the highest scores. Among equal scores the larger error ranks higher.
class WorstElements {
public:
  void offer(double error, double noise, int64_t index) {
    if (error == 0 || noise == kInfinity)
      return;
    const Entry entry{{error / noise, error}, index};
    if (entries_.size() == kWorstKept && entry.rank <= entries_.back().rank)
      return;
    entries_.insert(std::ranges::upper_bound(entries_, entry.rank, std::greater(), &Entry::rank),
                    entry);
    entries_.resize(std::min(entries_.size(), kWorstKept));
  }

  std::vector<int64_t> indices() const {
    std::vector<int64_t> indices;
    for (const Entry& entry : entries_)
      if (std::ranges::find(indices, entry.index) == indices.end())
        indices.push_back(entry.index);
    return indices;
  }

private:
  struct Entry {
    std::pair<double, double> rank;
    int64_t index;
  };
  std::vector<Entry> entries_;
};

/// Exact at 64 bits, where a double is not.
Block::Buffer integer_errors(Block block, const Tensor& actual, const Tensor& expected) {
  std::array<int64_t, Block::kCapacity> got, want;
  load(actual, block.first, std::span(got.data(), block.size));
  load(expected, block.first, std::span(want.data(), block.size));
  const bool signed_order = is_signed(expected.dtype());
  Block::Buffer errors;
  for (size_t i = 0; i < block.size; ++i) {
    const auto a = static_cast<uint64_t>(got[i]), b = static_cast<uint64_t>(want[i]);
    errors[i] = static_cast<double>((signed_order ? got[i] > want[i] : a > b) ? a - b : b - a);
  }
  return errors;
}

/// Infinite where NaN or infinity disagree.
Block::Buffer float_errors(Block block, const Tensor& actual, const Block::Buffer& expected) {
  Block::Buffer errors = block.read(actual);
  for (size_t i = 0; i < block.size; ++i) {
    const double got = errors[i], want = expected[i];
    if (std::isfinite(got) && std::isfinite(want))
      errors[i] = std::min(std::abs(got - want), std::numeric_limits<double>::max());
    else
      errors[i] = agree(got, want) ? 0 : kInfinity;
  }
  return errors;
}

} // namespace

std::string_view name_of(Grade grade) {
  return std::array{"pass", "unchecked", "suspect", "fail"}.at(static_cast<size_t>(grade));
}

double Judgement::severity() const {
  if (flaw != Flaw::Value || score.worst == kInfinity)
    return kInfinity;
  if (score.worst == 0)
    return 0;
  return std::max(score.rms / limits.failing.rms, score.worst / limits.failing.worst);
}

bool same_type(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape();
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  return same_type(a, b) && a.is_contiguous() && b.is_contiguous() && a.bytes() == b.bytes();
}

bool identical(const Tensor& a, const Tensor& b) {
  return same_bytes(a, b) || (same_type(a, b) && compare(a, b, {}).matches());
}

Judgement judge(const Tensor& actual, const Tensor& expected, const ErrorBound& bound) {
  const Limits& limits = bound.limits();
  if (!same_type(actual, expected))
    return {.grade = Grade::Fail, .flaw = Flaw::Type, .limits = limits};
  if (same_bytes(actual, expected))
    return {.limits = limits};

  Tally tally(limits), zeros(limits);
  WorstElements worst;
  const int64_t parts = is_complex(expected.dtype()) ? 2 : 1;
  bool non_finite_disagree = false;
  double error_squares = 0, expected_squares = 0;
  for_each_block(expected, [&](Block block) {
    const Block::Buffer values = block.read(expected);
    const Block::Buffer noise = bound.noise(block, values);
    const Block::Buffer errors = is_integral(expected.dtype())
                                     ? integer_errors(block, actual, expected)
                                     : float_errors(block, actual, values);
    for (size_t i = 0; i < block.size; ++i) {
      tally.add(errors[i], noise[i]);
      worst.offer(errors[i], noise[i], (block.first + static_cast<int64_t>(i)) / parts);
      non_finite_disagree |= errors[i] == kInfinity && noise[i] != kInfinity;
      if (std::abs(values[i]) < kSentinelMagnitude) {
        zeros.add(std::abs(values[i]), noise[i]);
        error_squares += errors[i] * errors[i];
        expected_squares += values[i] * values[i];
      }
    }
  });

  Judgement judgement{.grade = tally.grade(),
                      .flaw = non_finite_disagree ? Flaw::NonFinite : Flaw::Value,
                      .score = tally.score(),
                      .limits = limits,
                      .relative_error =
                          error_squares == 0 ? 0 : std::sqrt(error_squares / expected_squares),
                      .mismatches = std::min(tally.mismatches(), expected.size()),
                      .worst = worst.indices()};
  const bool zeros_would_pass =
      error_squares > 0 && expected_squares > 0 && zeros.grade() != Grade::Fail;
  if (judgement.grade != Grade::Fail && zeros_would_pass)
    judgement.grade = Grade::Unchecked;
  return judgement;
}

bool has(const Tensor& tensor, NonFinite sought) {
  if (is_integral(tensor.dtype()))
    return false;
  bool found = false;
  for_each_block(tensor, [&](Block block) {
    const Block::Buffer values = block.read(tensor);
    for (size_t i = 0; i < block.size; ++i)
      found |= std::isnan(values[i]) ? sought != NonFinite::Infinity
                                     : std::isinf(values[i]) && sought != NonFinite::Nan;
  });
  return found;
}

bool is_all_nan(const Tensor& tensor) {
  // The first element decides it for nearly every tensor.
  double first = 0;
  if (tensor.size() > 0)
    load(tensor, 0, std::span(&first, 1));
  bool all = std::isnan(first);
  if (all)
    for_each_block(tensor, [&](Block block) {
      const Block::Buffer values = block.read(tensor);
      for (size_t i = 0; i < block.size; ++i)
        all &= std::isnan(values[i]);
    });
  return all;
}

} // namespace culpa
