#include "culpa/golden/shrink.h"

namespace culpa::golden {
namespace {

constexpr size_t kMostAttempts = 60;

class Shrinker {
public:
  Shrinker(KernelTester& tester, const LaunchCheck& failure)
      : tester_(tester), kind_(failure.trial.finding().kind), point_(failure.data.point) {}

  std::unique_ptr<LaunchCheck> run() && {
    shrink_sizes();
    for (const Values values : {Values::Ones, Values::WholeNumbers}) {
      Point simpler = point_;
      simpler.values = values;
      if (attempt(simpler)) {
        shrink_sizes();
        break;
      }
    }
    return std::move(best_);
  }

private:
  const Size& size(size_t k) const { return tester_.plan().test.sizes[k]; }
  int64_t least(size_t k) const { return round_up(size(k), 1); }

  void shrink_sizes() {
    // Nothing says that the kernel takes other sizes, and these are how one that does not fails.
    if (tester_.plan().sizes_are_inferred && (kind_ == Kind::Crash || kind_ == Kind::Overrun))
      return;
    // Every size is tried at its least first, which makes the searches after that cheap.
    for (size_t k = 0; k < point_.sizes.size(); ++k)
      try_size(k, least(k));
    for (size_t k = 0; k < point_.sizes.size(); ++k)
      bisect(k);
  }

  bool attempt(const Point& point) {
    if (++attempts_ > kMostAttempts)
      return false;
    std::unique_ptr<LaunchCheck> hearing = tester_.examine(point);
    if (!hearing || !hearing->fails() || hearing->trial.finding().kind != kind_)
      return false;
    point_ = point;
    best_ = std::move(hearing);
    return true;
  }

  bool try_size(size_t k, int64_t value) {
    Point smaller = point_;
    smaller.sizes[k].value = value;
    return value < point_.sizes[k].value && attempt(smaller);
  }

  void bisect(size_t k) {
    const int64_t step = size(k).step;
    for (int64_t passing = least(k); point_.sizes[k].value > passing + step;) {
      const int64_t middle = (passing + point_.sizes[k].value) / (2 * step) * step;
      if (!try_size(k, middle))
        passing = middle;
    }
  }

  KernelTester& tester_;
  Kind kind_;
  Point point_;
  std::unique_ptr<LaunchCheck> best_;
  size_t attempts_ = 0;
};

} // namespace

std::unique_ptr<LaunchCheck> shrink(KernelTester& tester, const LaunchCheck& failure) {
  return Shrinker(tester, failure).run();
}

} // namespace culpa::golden
