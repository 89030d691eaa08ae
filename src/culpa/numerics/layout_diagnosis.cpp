#include "culpa/numerics/layout_diagnosis.h"

#include <numeric>

#include <fmt/format.h>

#include "culpa/numerics/blocks.h"
#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// The share of the error that a guess may leave.
constexpr double kResidue = 0.03;
/// Among fewer elements, some guess fits by chance.
constexpr int64_t kFewestElements = 6;
constexpr size_t kMostAxes = 5;
constexpr int64_t kMostChannels = 4;

/// Between the elements in row-major order. Infinite once it is past `enough`, or if a NaN or an
/// infinity disagrees.
double rms_distance(const Tensor& a, const Tensor& b, double enough = INFINITY) {
  const auto count = static_cast<double>(a.size());
  const double most = enough * enough * count;
  double squares = 0;
  for_each_block(a, [&](Block block) {
    if (!(squares <= most))
      return;
    const Block::Buffer x = block.read(a), y = block.read(b);
    for (size_t i = 0; i < block.size; ++i)
      squares += agree(x[i], y[i]) ? 0 : (x[i] - y[i]) * (x[i] - y[i]);
  });
  return squares <= most ? std::sqrt(squares / count) : INFINITY;
}

/// The least-squares line through the finite pairs of expected and actual values.
struct Line {
  Line(const Tensor& actual, const Tensor& expected) {
    for_each_block(expected, [&](Block block) {
      const Block::Buffer x = block.read(expected), y = block.read(actual);
      for (size_t i = 0; i < block.size; ++i)
        if (std::isfinite(x[i]) && std::isfinite(y[i]))
          add(x[i], y[i]);
    });
  }

  void add(double x, double y) {
    const double dx = x - mean_x, dy = y - mean_y;
    mean_x += dx / ++count;
    mean_y += dy / count;
    xx += dx * (x - mean_x);
    xy += dx * (y - mean_y);
    yy += dy * (y - mean_y);
  }
  double spread() const { return std::sqrt(xx / count); }
  double residue(double scale, double offset) const {
    const double bias = mean_y - scale * mean_x - offset;
    return std::sqrt(std::max(yy - 2 * scale * xy + scale * scale * xx, 0.0) / count + bias * bias);
  }

  double count = 0, mean_x = 0, mean_y = 0, xx = 0, xy = 0, yy = 0;
};

class Recogniser {
public:
  Recogniser(const Tensor& actual, const Tensor& expected)
      : actual_(actual), expected_(expected), line_(actual, expected),
        error_(rms_distance(actual, expected)),
        slack_(kResidue * std::min(error_, line_.spread())) {}

  std::string run() const {
    if (!(line_.spread() > 0))
      return {};
    if (actual_.shape() != expected_.shape()) {
      if (error_ <= kResidue * line_.spread())
        return "in another shape, with its elements in the same order";
      return permuted();
    }
    if (error_ == 0)
      return {};
    for (const auto guess : {&Recogniser::permuted, &Recogniser::reordered, &Recogniser::paired,
                             &Recogniser::shifted, &Recogniser::scaled})
      if (std::string words = (this->*guess)(); !words.empty())
        return words;
    return {};
  }

private:
  bool fits(const Tensor& guess, const Tensor& part) const {
    return part.size() > 0 && rms_distance(guess, part, slack_) <= slack_;
  }
  bool fits(size_t axis, int64_t from, int64_t to, int64_t count) const {
    return fits(expected_.slice(axis, from, from + count), actual_.slice(axis, to, to + count));
  }

  std::string permuted() const {
    using Order = std::vector<size_t>;
    Order order(expected_.rank());
    std::iota(order.begin(), order.end(), 0);
    // Axes of length one let several orders fit. One that has a name is the best of them.
    const std::pair<Order, const char*> named[] = {{{0, 2, 3, 1}, "in NHWC order, not NCHW"},
                                                   {{0, 3, 1, 2}, "in NCHW order, not NHWC"},
                                                   {{1, 2, 0}, "in HWC order, not CHW"},
                                                   {{2, 0, 1}, "in CHW order, not HWC"},
                                                   {{1, 0}, "transposed"}};
    const auto is_it = [&](const Order& each) {
      if (each.size() != expected_.rank())
        return false;
      const Tensor guess = expected_.permute(each);
      // A buffer that was filled in the wrong order has the expected shape all the same.
      return (actual_.shape() == guess.shape() || actual_.shape() == expected_.shape()) &&
             fits(guess, actual_);
    };
    for (const auto& [each, words] : named)
      if (is_it(each))
        return words;
    while (order.size() <= kMostAxes && std::ranges::next_permutation(order).found)
      if (is_it(order))
        return fmt::format("transposed, with its axes in the order [{}]", fmt::join(order, ", "));
    return {};
  }

  std::string reordered() const {
    for (size_t axis = 0; axis < expected_.rank(); ++axis) {
      const int64_t length = expected_.shape()[axis];
      if (length < 2 || length > kMostChannels || expected_.size() < 2 * length)
        continue;
      std::vector<int64_t> sources;
      for (int64_t to = 0; to < length; ++to)
        for (int64_t from = 0; from < length && std::ssize(sources) == to; ++from)
          if (std::ranges::count(sources, from) == 0 && fits(axis, from, to, 1))
            sources.push_back(from);
      if (std::ssize(sources) == length)
        return fmt::format("with the channels of axis {} swapped, to the order [{}]{}", axis,
                           fmt::join(sources, ", "),
                           sources == Shape{2, 1, 0} ? ", as BGR is to RGB" : "");
    }
    return {};
  }

  std::string paired() const {
    if (expected_.size() % 2 != 0)
      return {};
    const Shape pairs = {expected_.size() / 2, 2};
    const Tensor want = expected_.reshape(pairs), got = actual_.reshape(pairs);
    return fits(want.slice(1, 0, 1), got.slice(1, 1, 2)) &&
                   fits(want.slice(1, 1, 2), got.slice(1, 0, 1))
               ? "with each two neighbours swapped, as when nibbles are read in the wrong order"
               : "";
  }

  std::string shifted() const {
    for (size_t axis = expected_.rank(); axis-- > 0;)
      for (const int64_t to : {0, 1})
        if (const int64_t kept = expected_.shape()[axis] - 1;
            kept > 1 && fits(axis, 1 - to, to, kept) && !fits(axis, to, to, kept))
          return fmt::format("shifted by one along axis {}, towards its {}", axis,
                             to ? "end" : "start");
    return {};
  }

  std::string scaled() const {
    const auto is_it = [&](double scale, double offset) {
      // Against the signal that is left, or a result of all zeros would be a scale.
      return line_.residue(scale, offset) <
             kResidue * std::min(error_, std::abs(scale) * line_.spread());
    };
    if (!std::isfinite(error_))
      return {};
    const double through_zero = (line_.xy + line_.count * line_.mean_x * line_.mean_y) /
                                (line_.xx + line_.count * line_.mean_x * line_.mean_x);
    if (is_it(through_zero, 0))
      return fmt::format("scaled by {:.5g}", through_zero);
    if (is_it(1, line_.mean_y - line_.mean_x))
      return fmt::format("offset by {:.5g}", line_.mean_y - line_.mean_x);
    const double scale = line_.xy / line_.xx, offset = line_.mean_y - scale * line_.mean_x;
    return is_it(scale, offset)
               ? fmt::format("scaled by {:.5g} and offset by {:.5g}", scale, offset)
               : "";
  }

  const Tensor &actual_, &expected_;
  Line line_;
  double error_, slack_;
};

bool are_comparable(const Tensor& a, const Tensor& b) {
  return a.size() == b.size() && !is_complex(a.dtype()) && !is_complex(b.dtype());
}

} // namespace

std::string diagnose_layout(const Tensor& actual, const Tensor& expected) {
  if (!are_comparable(actual, expected) || expected.size() < kFewestElements)
    return {};
  return Recogniser(actual, expected).run();
}

bool explains(const Tensor& guess, const Tensor& actual, const Tensor& expected) {
  if (!are_comparable(actual, expected) || !are_comparable(actual, guess))
    return false;
  const double error = rms_distance(actual, expected);
  return std::isfinite(error) && rms_distance(actual, guess) < kResidue * error;
}

} // namespace culpa
