#include "culpa/numerics/matching.h"

#include <numbers>

#include "culpa/numerics/blocks.h"
#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

constexpr int64_t kProbedElements = 64;
/// A model may compute one value many times over. These bound what a search spends on such copies.
constexpr size_t kMostNear = 32;
constexpr size_t kMostVerified = 4;
/// Between unrelated tensors an estimate varies by about this much, so a lesser lead is chance.
constexpr double kClearLead = 0.4;

bool is_masked(double x) { return x <= -kMaskMagnitude; }

class DistanceSum {
public:
  void add(double a, double b) {
    if (is_masked(a) && is_masked(b))
      return;
    if (!std::isfinite(a) || !std::isfinite(b)) {
      errors_ += agree(a, b) ? 0 : kInfinity;
      return;
    }
    errors_ += (a - b) * (a - b);
    first_ += a * a;
    second_ += b * b;
  }
  double total() const {
    return errors_ == 0 || std::isinf(errors_) ? errors_
                                               : std::sqrt(errors_ / std::max(first_, second_));
  }

private:
  double errors_ = 0, first_ = 0, second_ = 0;
};

/// Steps of the golden ratio fall on no period of a tensor's axes.
std::vector<double> probe(const Tensor& tensor) {
  const int64_t size = tensor.size();
  std::vector<double> numbers(std::min(size, kProbedElements));
  for (size_t k = 0; k < numbers.size(); ++k) {
    const double share = std::fmod(static_cast<double>(k + 1) * std::numbers::phi, 1);
    const auto position = size <= kProbedElements
                              ? static_cast<int64_t>(k)
                              : static_cast<int64_t>(share * static_cast<double>(size));
    load(tensor, position, std::span(&numbers[k], 1));
  }
  return numbers;
}

double distance_of(const std::vector<double>& a, const std::vector<double>& b) {
  DistanceSum sum;
  for (size_t k = 0; k < a.size(); ++k)
    sum.add(a[k], b[k]);
  return sum.total();
}

bool holds_numbers(const Tensor& tensor) {
  return tensor.size() > 0 && !tensor.is_nested() && !is_complex(tensor.dtype()) &&
         tensor.dtype() != DType::String;
}

std::pair<int64_t, double> sort_key(const Fingerprint& fingerprint, double shift = 0) {
  return {fingerprint.size, fingerprint.mean + fingerprint.magnitude + shift};
}

/// Nearer first, and among equals the layout that changes least.
auto preference(const Match& match) {
  return std::tuple(match.distance, !match.layout.keeps_axes(), !match.layout.keeps_order());
}

} // namespace

double distance(const Tensor& a, const Tensor& b) {
  DistanceSum sum;
  for_each_block(a, [&](Block block) {
    const Block::Buffer x = block.read(a), y = block.read(b);
    for (size_t i = 0; i < block.size; ++i)
      sum.add(x[i], y[i]);
  });
  return sum.total();
}

double estimate_distance(const Tensor& a, const Tensor& b) {
  return distance_of(probe(a), probe(b));
}

double match_tolerance(DType precision) { return std::sqrt(ulp(precision, 1)); }

Tensor with_masks_of(const Tensor& actual, const Tensor& expected) {
  Tensor result(actual.dtype(), actual.shape());
  for_each_block(actual, [&](Block block) {
    Block::Buffer numbers = block.read(actual);
    const Block::Buffer theirs = block.read(expected);
    for (size_t i = 0; i < block.size; ++i)
      if (is_masked(numbers[i]) && is_masked(theirs[i]))
        numbers[i] = theirs[i];
    block.write(result, numbers);
  });
  return result;
}

bool could_match(const Tensor& a, const Tensor& b) {
  return a.size() == b.size() && holds_numbers(a) && holds_numbers(b) &&
         is_float(a.dtype()) == is_float(b.dtype()) &&
         (a.dtype() == DType::Bool) == (b.dtype() == DType::Bool);
}

Fingerprint::Fingerprint(const Tensor& tensor) : size(tensor.size()) {
  if (!holds_numbers(tensor))
    return;
  double low = kInfinity, high = -kInfinity;
  for_each_block(tensor, [&](Block block) {
    const Block::Buffer numbers = block.read(tensor);
    for (size_t i = 0; i < block.size; ++i) {
      low = std::min(low, numbers[i]);
      high = std::max(high, numbers[i]);
      const double x = std::isfinite(numbers[i]) && !is_masked(numbers[i]) ? numbers[i] : 0;
      mean += x;
      magnitude += std::abs(x);
      rms += x * x;
    }
  });
  const auto count = static_cast<double>(size);
  mean /= count;
  magnitude /= count;
  rms = std::sqrt(rms / count);
  is_distinctive = std::isfinite(rms) && (size == 1 ? mean != std::round(mean) : low < high);
}

bool Fingerprint::is_near(const Fingerprint& other, double tolerance) const {
  const double slack = tolerance * std::max(rms, other.rms);
  return size == other.size && std::abs(mean - other.mean) <= slack &&
         std::abs(magnitude - other.magnitude) <= slack && std::abs(rms - other.rms) <= slack;
}

void TensorIndex::add(size_t key, const Tensor& tensor, const Fingerprint& fingerprint) {
  if (fingerprint.is_distinctive)
    entries_.emplace(sort_key(fingerprint), Entry{key, tensor, fingerprint});
}

void TensorIndex::remove(size_t key, const Fingerprint& fingerprint) {
  for (auto [at, stop] = entries_.equal_range(sort_key(fingerprint)); at != stop;)
    at = at->second.key == key ? entries_.erase(at) : std::next(at);
}

std::vector<const TensorIndex::Entry*> TensorIndex::near(const Fingerprint& fingerprint,
                                                         double tolerance) const {
  const double reach = 2 * tolerance * fingerprint.rms;
  std::vector<const Entry*> found;
  const auto stop = entries_.upper_bound(sort_key(fingerprint, reach));
  for (auto at = entries_.lower_bound(sort_key(fingerprint, -reach)); at != stop; ++at)
    if (fingerprint.is_near(at->second.fingerprint, tolerance))
      found.push_back(&at->second);
  std::ranges::stable_sort(found, {}, [&](const Entry* entry) {
    return std::abs(entry->fingerprint.mean - fingerprint.mean) +
           std::abs(entry->fingerprint.rms - fingerprint.rms);
  });
  found.resize(std::min(found.size(), kMostNear));
  return found;
}

std::optional<Match> TensorIndex::find(const Tensor& tensor, const Fingerprint& fingerprint,
                                       double tolerance) const {
  if (!fingerprint.is_distinctive)
    return std::nullopt;
  const std::vector<double> probed = probe(tensor);
  std::vector<std::pair<Match, Tensor>> candidates;
  for (const Entry* entry : near(fingerprint, tolerance)) {
    if (!could_match(entry->tensor, tensor))
      continue;
    const Tensor dense = entry->tensor.contiguous();
    for (const Layout& layout : Layout::all_between(dense.shape(), tensor.shape())) {
      const Tensor view = layout.in_order(dense);
      // A few elements may miss the large ones that the tolerance is a share of.
      if (const double gap = distance_of(probe(view), probed); gap <= std::sqrt(tolerance))
        candidates.emplace_back(Match{entry->key, layout, gap}, view);
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const auto& each) { return preference(each.first); });
  for (size_t k = 0; k < std::min(candidates.size(), kMostVerified); ++k) {
    auto& [match, view] = candidates[k];
    match.distance = distance(view, tensor);
    if (match.distance <= tolerance)
      return match;
  }
  return std::nullopt;
}

Match likeliest_layout(const Tensor& from, const Tensor& to) {
  std::vector<Layout> layouts = Layout::all_between(from.shape(), to.shape());
  if (layouts.front().is_identity())
    return {0, layouts.front(), estimate_distance(from, to)};
  std::ranges::stable_partition(layouts, &Layout::keeps_axes);
  const Tensor dense = from.contiguous();
  const std::vector<double> probed = probe(to);
  std::optional<Match> best;
  for (const Layout& layout : layouts)
    if (const double gap = distance_of(probe(layout.in_order(dense)), probed);
        !best || gap < best->distance - std::min(kClearLead, best->distance / 2))
      best = Match{0, layout, gap};
  return *best;
}

} // namespace culpa
