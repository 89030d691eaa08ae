// The one reduction driver. As in llvm-reduce, a pass only proposes simpler candidates; the driver
// tests them, keeps the simplest that is still interesting, and counts what that costs.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <limits>
#include <utility>

namespace culpa::reduce {

inline constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

template <typename Candidate>
class Driver {
public:
  /// Whether a candidate is still interesting, which for a bug means that it still shows. A test
  /// may add to the candidate what it has learnt, such as where the worst error now lies.
  using Test = std::function<bool(Candidate&)>;
  using Pass = std::function<void(Driver&)>;

  /// Requires that `start` is interesting. The budget is a count and never a time, so that a slow
  /// machine gets as far as a fast one.
  /// A candidate that `is_valid` rejects is not tested, and costs nothing.
  Driver(Candidate start, Test test, size_t most_tests = kUnlimited, Test is_valid = {})
      : best_(std::move(start)), test_(std::move(test)), is_valid_(std::move(is_valid)),
        tests_left_(most_tests) {}

  void run(std::initializer_list<Pass> passes) {
    for (const Pass& pass : passes)
      if (!is_spent())
        pass(*this);
  }

  /// Makes `candidate` the best, if it is interesting. Once the budget is spent, none is.
  bool attempt(Candidate candidate) {
    if (is_spent() || (is_valid_ && !is_valid_(candidate)))
      return false;
    --tests_left_;
    if (!test_(candidate))
      return false;
    best_ = std::move(candidate);
    return has_changed_ = true;
  }

  /// A successful `attempt` changes what this refers to.
  const Candidate& best() const { return best_; }
  bool has_changed() const { return has_changed_; }
  bool is_spent() const { return tests_left_ == 0; }

private:
  Candidate best_;
  Test test_;
  Test is_valid_;
  size_t tests_left_;
  bool has_changed_ = false;
};

/// For a pass that has candidates in order of size: the least size for which `is_interesting`
/// holds, by binary search. Requires that it holds for `high`, and takes it not to hold for `low`.
inline size_t least_interesting(size_t low, size_t high,
                                const std::function<bool(size_t)>& is_interesting) {
  while (high - low > 1) {
    const size_t middle = low + (high - low) / 2;
    (is_interesting(middle) ? high : low) = middle;
  }
  return high;
}

} // namespace culpa::reduce
