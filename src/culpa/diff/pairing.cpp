#include "culpa/diff/pairing.h"

#include <algorithm>

#include "culpa/numerics/matching.h"
#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// A wrong tensor that is further than this from the expected one cannot be told from a stranger.
constexpr double kRecognisable = 0.5;

class Pairer {
public:
  Pairer(Sample& actual, const Sample& expected, Matches& matches)
      : actual_(actual), expected_(expected), matches_(matches), is_used_(actual.size()) {
    for (const std::optional<size_t> match : matches)
      if (match)
        is_used_[*match] = true;
  }

  std::vector<size_t> run() && {
    pair_alike(0, [](DType dtype) { return is_continuous(dtype) ? match_tolerance(dtype) : 0; });
    // Before the last equal pair, a tensor that is merely similar is more likely another one.
    const size_t behind = paired_.empty() ? 0 : paired_.back() + 1;
    pair_gaps();
    pair_alike(behind, [](DType) { return kRecognisable; });
    pair_gaps();
    std::ranges::sort(paired_);
    return std::move(paired_);
  }

private:
  void pair(size_t expected, size_t actual) {
    matches_[expected] = actual;
    is_used_[actual] = true;
    paired_.push_back(expected);
  }

  void pair_alike(size_t first, double (*tolerance_of)(DType)) {
    TensorIndex index;
    for (size_t k = 0; k < actual_.size(); ++k)
      if (!is_used_[k])
        index.add(k, actual_[k].tensor, Fingerprint(actual_[k].tensor));
    for (size_t k = first; k < expected_.size(); ++k) {
      const Tensor& tensor = expected_[k].tensor;
      const std::optional<Match> match =
          matches_[k] ? std::nullopt
                      : index.find(tensor, Fingerprint(tensor), tolerance_of(tensor.dtype()));
      if (!match)
        continue;
      Tensor& found = actual_[match->key].tensor;
      index.remove(match->key, Fingerprint(found));
      if (found.shape() != tensor.shape())
        found = match->layout.apply(found);
      pair(k, match->key);
    }
  }

  /// Between two pairs, runs of tensors with the same shapes stand for each other.
  void pair_gaps() {
    for (size_t first = 0, stop = 0; first < expected_.size(); first = stop + 1) {
      for (stop = first; stop < expected_.size() && !matches_[stop];)
        ++stop;
      const size_t begin = first == 0 ? 0 : *matches_[first - 1] + 1;
      const size_t end = stop == expected_.size() ? actual_.size() : *matches_[stop];
      bool fits = begin + (stop - first) == end;
      for (size_t k = 0; fits && k < stop - first; ++k)
        fits = !is_used_[begin + k] &&
               actual_[begin + k].tensor.shape() == expected_[first + k].tensor.shape();
      // With no pair at all, nothing says that the files have to do with each other.
      if (fits && stop - first < expected_.size())
        for (size_t k = 0; k < stop - first; ++k)
          pair(first + k, begin + k);
    }
  }

  Sample& actual_;
  const Sample& expected_;
  Matches& matches_;
  std::vector<bool> is_used_;
  std::vector<size_t> paired_;
};

} // namespace

std::vector<size_t> pair_by_value(Sample& actual, const Sample& expected, Matches& matches) {
  if (2 * std::ranges::count(matches, std::optional<size_t>()) <= std::ssize(matches))
    return {};
  return Pairer(actual, expected, matches).run();
}

} // namespace culpa
