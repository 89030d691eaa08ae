#include "culpa/numerics/judge.h"

#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

constexpr size_t kWorstKept = 5;
/// On average, a healthy back end flips at least this many of the steps that reruns did for one
/// that none did.
constexpr double kFlipsPerStray = 8;

/// Zero where there is no error, or where the noise allows anything.
double score_of(double error, double noise) {
  return error == 0 || noise == kInfinity ? 0 : error / noise;
}

/// The score past which an element counts as a mismatch.
double mismatch_limit(const Limits& limits) {
  return std::min(limits.failing.rms, limits.failing.worst);
}

/// Gathers the scores of a tensor's elements.
struct Tally {
  void add(double error, double score) {
    ++count;
    worst = std::max(worst, score);
    mismatches += score > mismatch_limit(limits);
    const bool is_outlier = score > limits.failing.worst;
    const bool is_stray = is_outlier && error <= limits.largest_stray;
    differences += error > 0 && !is_outlier;
    outliers += is_outlier;
    strays += is_stray;
    (is_stray ? stray_squares : squares) += score * score;
  }

  bool has_only_strays() const { return outliers == strays && strays <= limits.strays; }
  bool excuses_outliers() const {
    const auto flips = static_cast<double>(differences);
    return has_only_strays() &&
           static_cast<double>(strays) <= 1 + flips / kFlipsPerStray + std::sqrt(flips);
  }

  double rms() const {
    return count > 0 ? std::sqrt((squares + (excuses_outliers() ? 0 : stray_squares)) / count) : 0;
  }

  Grade grade() const {
    if (!excuses_outliers() || rms() > limits.failing.rms)
      return Grade::Fail;
    return worst > limits.healthy.worst || rms() > limits.healthy.rms ? Grade::Suspect
                                                                      : Grade::Pass;
  }

  Limits limits;
  double count = 0, squares = 0, stray_squares = 0, worst = 0;
  int64_t differences = 0, mismatches = 0, outliers = 0, strays = 0;
};

/// RMS error over RMS magnitude, which a mask does not make small.
class RelativeError {
public:
  void add(double error, double value) {
    if (std::abs(value) < kMaskMagnitude)
      ordinary_.add(error, value);
    else
      large_.add(error, value);
  }

  double value() const {
    constexpr double kLargestBesideMask = kMaskMagnitude / 64;
    const bool is_masked =
        ordinary_.values > 0 &&
        ordinary_.values < ordinary_.count * kLargestBesideMask * kLargestBesideMask;
    const Sums all{ordinary_.errors + large_.errors, ordinary_.values + large_.values};
    return std::max(all.ratio(), is_masked ? ordinary_.ratio() : 0);
  }
  bool has_signal() const { return ordinary_.values + large_.values > 0; }

private:
  struct Sums {
    double errors = 0, values = 0, count = 0;
    void add(double error, double value) {
      errors += error * error;
      values += value * value;
      ++count;
    }
    double ratio() const { return errors == 0 ? 0 : std::sqrt(errors / values); }
  };
  Sums ordinary_, large_;
};

/// The positions of the highest scores. Among equal scores the larger error ranks higher.
class WorstElements {
public:
  void offer(double score, double error, int64_t index) {
    const Entry entry{{score, error}, index};
    if (score == 0 || (entries_.size() == kWorstKept && entry.rank <= entries_.back().rank))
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

/// Infinite where NaN or infinity disagree. `values` are those of `expected`.
Block::Buffer errors_in(Block block, const Tensor& actual, const Tensor& expected,
                        const Block::Buffer& values) {
  if (is_integral(expected.dtype()))
    return integer_errors(block, actual, expected);
  Block::Buffer errors = block.read(actual);
  for (size_t i = 0; i < block.size; ++i)
    errors[i] = error_between(errors[i], values[i]);
  return errors;
}

template <typename Test>
bool any_number(const Tensor& tensor, Test test) {
  bool found = false;
  for_each_block(tensor, [&](Block block) {
    const Block::Buffer values = block.read(tensor);
    for (size_t i = 0; i < block.size; ++i)
      found |= test(values[i]);
  });
  return found;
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
  return std::max({score.rms / limits.failing.rms, score.worst / limits.failing.worst,
                   std::abs(common_factor) / limits.factor});
}

bool same_type(const Tensor& a, const Tensor& b) {
  // A tool that writes only arrays gives the items of a sequence stacked, with no nesting.
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.nesting() == b.nesting() || !a.is_nested() || !b.is_nested());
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

  Tally tally{limits}, zeros{limits};
  WorstElements worst;
  const int64_t parts = is_complex(expected.dtype()) ? 2 : 1;
  bool non_finite_disagree = false;
  RelativeError relative;
  CommonFactor factor;
  for_each_block(expected, [&](Block block) {
    const Block::Buffer values = block.read(expected);
    const Block::Buffer noise = bound.noise(block, values);
    const Block::Buffer errors = errors_in(block, actual, expected, values);
    for (size_t i = 0; i < block.size; ++i) {
      const double score = score_of(errors[i], noise[i]);
      tally.add(errors[i], score);
      worst.offer(score, errors[i], (block.first + static_cast<int64_t>(i)) / parts);
      non_finite_disagree |= errors[i] == kInfinity && noise[i] != kInfinity;
      if (std::abs(values[i]) < kSentinelMagnitude) {
        zeros.add(std::abs(values[i]), score_of(std::abs(values[i]), noise[i]));
        relative.add(errors[i], values[i]);
      }
    }
    if (std::isfinite(limits.factor)) {
      const Block::Buffer got = block.read(actual);
      for (size_t i = 0; i < block.size; ++i)
        factor.add(got[i], values[i], noise[i]);
    }
  });

  Judgement judgement{.grade = tally.grade(),
                      .flaw = non_finite_disagree ? Flaw::NonFinite : Flaw::Value,
                      .score = {tally.rms(), tally.worst},
                      .limits = limits,
                      .relative_error = relative.value(),
                      .strays = tally.has_only_strays() ? tally.strays : 0,
                      .mismatches = std::min(tally.mismatches, expected.size()),
                      .worst = worst.indices()};
  if (std::abs(factor.excess()) > limits.factor) {
    judgement.grade = Grade::Fail;
    judgement.common_factor = factor.excess();
  }
  // All zeros are wrong by 100%, and scores are proportional to errors.
  if (relative.has_signal())
    judgement.sensitivity = std::fmin(limits.factor, std::fmin(limits.failing.rms / zeros.rms(),
                                                               limits.failing.worst / zeros.worst));
  const bool zeros_would_pass =
      judgement.relative_error > 0 && relative.has_signal() && zeros.grade() != Grade::Fail;
  if (judgement.grade != Grade::Fail && zeros_would_pass)
    judgement.grade = Grade::Unchecked;
  return judgement;
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (!same_type(actual, expected))
    return kInfinity;
  RelativeError error;
  bool non_finite_disagree = false;
  for_each_block(expected, [&](Block block) {
    const Block::Buffer values = block.read(expected);
    const Block::Buffer errors = errors_in(block, actual, expected, values);
    RelativeError own = error; // A local copy stays in registers.
    for (size_t i = 0; i < block.size; ++i) {
      non_finite_disagree |= errors[i] == kInfinity;
      if (std::abs(values[i]) < kSentinelMagnitude)
        own.add(errors[i], values[i]);
    }
    error = own;
  });
  return non_finite_disagree ? kInfinity : error.value();
}

Tensor wrong_elements(const Tensor& actual, const Tensor& expected, const ErrorBound& bound) {
  const int64_t parts = is_complex(expected.dtype()) ? 2 : 1;
  Tensor wrong(DType::Bool, expected.shape());
  std::byte* flags = wrong.mutable_data();
  for_each_block(expected, [&](Block block) {
    const Block::Buffer values = block.read(expected), noise = bound.noise(block, values);
    const Block::Buffer errors = errors_in(block, actual, expected, values);
    for (size_t i = 0; i < block.size; ++i)
      if (score_of(errors[i], noise[i]) > mismatch_limit(bound.limits()))
        flags[(block.first + i) / parts] = std::byte{1};
  });
  return wrong;
}

bool has(const Tensor& tensor, NonFinite sought) {
  return !is_integral(tensor.dtype()) && any_number(tensor, [=](double number) {
    return std::isnan(number) ? sought != NonFinite::Infinity
                              : std::isinf(number) && sought != NonFinite::Nan;
  });
}

bool is_all_nan(const Tensor& tensor) {
  // The first element decides it for nearly every tensor.
  double first = 0;
  if (tensor.size() > 0)
    load(tensor, 0, std::span(&first, 1));
  return std::isnan(first) &&
         !any_number(tensor, [](double number) { return !std::isnan(number); });
}

} // namespace culpa
