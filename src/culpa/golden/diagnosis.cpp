#include "culpa/golden/diagnosis.h"

#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/format.h>

#include "culpa/finding/wording.h"
#include "culpa/golden/shrink.h"
#include "culpa/numerics/layout_diagnosis.h"
#include "culpa/numerics/pattern.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/random.h"

namespace culpa::golden {
namespace {

constexpr size_t kRepeats = 3;
/// An error that rounding builds up is this small where it first shows, and needs so long an axis.
constexpr double kSmallError = 0.1;
constexpr int64_t kLongAxis = 16;
/// Among fewer different values, some factor fits by chance.
constexpr size_t kFewestForFactor = 6;

/// What the point's id says, in words.
std::string in_words(const Point& point) {
  static constexpr std::array kValues = {
      "the test's own values",   "large values",           "tiny values",
      "zeros of both signs",     "a NaN among its values", "infinities among its values",
      "whole numbers as values", "ones as values",         "values far from zero"};
  static constexpr std::array kLayouts = {"",
                                          "padded rows",
                                          "gaps between elements",
                                          "column-major inputs",
                                          "misaligned inputs",
                                          "contiguous inputs"};
  Strings parts;
  for (const auto& [name, value, tile] : point.sizes)
    parts.push_back(tile ? fmt::format("{}={} in tiles of {}", name, value, tile)
                         : fmt::format("{}={}", name, value));
  if (point.layout != Layout::AsMade)
    parts.emplace_back(kLayouts.at(static_cast<size_t>(point.layout)));
  if (point.values != Values::AsMade || parts.empty())
    parts.emplace_back(kValues.at(static_cast<size_t>(point.values)));
  if (point.backward)
    parts.emplace_back("gradients");
  return list_in_words(parts);
}

PointRecord record_of(const PointData& data) {
  PointRecord record{
      .id = data.point.id(), .seed = data.point.seed, .description = in_words(data.point)};
  for (const Point::Extent& extent : data.point.sizes)
    record.sizes.emplace_back(extent.name, extent.value);
  for (const Tensor& input : data.inputs)
    record.inputs.push_back(describe(input));
  return record;
}

Tensor with_nibbles_swapped(const Tensor& tensor) {
  Tensor swapped(tensor.dtype(), tensor.shape());
  const Tensor packed = tensor.contiguous();
  std::transform(packed.data(), packed.data() + packed.byte_size(), swapped.mutable_data(),
                 [](std::byte both) { return both << 4 | both >> 4; });
  return swapped;
}

/// Replaces the numbers of a tensor of the given shape.
using Edit = std::function<void(std::span<double>, const Shape&)>;

void subtract_row_maxima(std::span<double> numbers, const Shape& shape) {
  const size_t length = shape.empty() ? 1 : shape.back();
  for (size_t first = 0; first < numbers.size(); first += length) {
    const std::span<double> row = numbers.subspan(first, length);
    for (const double most = std::ranges::max(row); double& number : row)
      number -= most;
  }
}

Edit drawing(std::function<double(uint64_t bits)> draw) {
  return [draw = std::move(draw), random = Random(0)](std::span<double> numbers,
                                                      const Shape&) mutable {
    std::ranges::generate(numbers, [&] { return draw(random.bits()); });
  };
}

/// Each note states what was seen. It names a cause only if a launch or a rerun has confirmed that.
class Diagnosis {
public:
  Diagnosis(KernelTester& tester, LaunchCheck& failure)
      : tester_(tester), plan_(tester.plan()), failure_(failure), point_(failure.data.point),
        finding_(failure.grading.finding()) {}

  Finding run() && {
    finding_.point = record_of(failure_.data);
    if (finding_.kind == Kind::Timeout || finding_.kind == Kind::CompileError ||
        !tester_.has_launched())
      return std::move(finding_);
    if (finding_.mismatch)
      locate();
    // One launch says nothing about another if the kernel does not repeat itself.
    if (is_flaky())
      return std::move(finding_);
    bool is_explained = finding_.kind == Kind::Precision || depends_on_layout() ||
                        depends_on_values() || depends_on_sizes();
    is_explained |= finding_.mismatch && (reads_stray_memory() || is_rearranged());
    const std::unique_ptr<LaunchCheck> smallest = shrink(tester_, failure_);
    if (!is_explained && finding_.kind == Kind::WrongValue && finding_.mismatch &&
        is_continuous(expected().dtype()) && !is_complex(expected().dtype()) &&
        !is_narrow(smallest ? *smallest : failure_))
      look_for_factor();
    if (smallest)
      record_smallest(*smallest);
    return std::move(finding_);
  }

private:
  /// Always true, for returning.
  template <typename... Args>
  bool say(fmt::format_string<Args...> format, Args&&... args) {
    finding_.notes.push_back(fmt::format(format, std::forward<Args>(args)...));
    return true;
  }
  const Tensor& actual() const { return failure_.call.actual[failure_.grading.worst()]; }
  const Tensor& expected() const { return failure_.call.expected[failure_.grading.worst()]; }

  /// Unset if it cannot be told.
  std::optional<bool> passes_at(const Point& point) {
    const std::unique_ptr<LaunchCheck> checked = tester_.check(point);
    if (!checked || checked->grading.grade() == Grade::Unchecked)
      return std::nullopt;
    return !checked->fails();
  }

  /// Launches with edited float inputs. Null if the golden does not take them.
  std::unique_ptr<LaunchCheck> launch_with(const Edit& edit) {
    PointData data = failure_.data;
    for (Tensor& input : data.inputs)
      if (is_continuous(input.dtype())) {
        std::vector<double> numbers = to_doubles(input);
        edit(numbers, input.shape());
        input = make_tensor(input.dtype(), input.shape(), numbers);
      }
    std::optional<Tensors> results = failure_.call.rerun(data.inputs);
    if (!results || !std::ranges::equal(*results, data.expected, same_type))
      return nullptr;
    data.expected = std::move(*results);
    return tester_.launch(data, failure_.fills);
  }

  void locate() {
    if (!same_type(actual(), expected()))
      return;
    std::vector<Tiling> tilings;
    for (const Point::Extent& extent : point_.sizes)
      if (extent.tile > 0)
        tilings.push_back({extent.value, extent.tile});
    const Tensor wrong =
        wrong_elements(actual(), expected(), failure_.grading.bound(failure_.grading.worst()));
    if (const std::string place = where_errors_lie(wrong, tilings); !place.empty())
      say("The errors lie in {}.", place);
  }

  bool is_flaky() {
    for (size_t repeat = 0; repeat < kRepeats; ++repeat) {
      const std::unique_ptr<LaunchCheck> again = tester_.launch(failure_.data, failure_.fills);
      // Sums in no fixed order differ in their last places, which is not what fails.
      if (!again->fails() || (!again->agrees_with(failure_) && differs_much(*again)))
        return say("On the same inputs its results differ from one launch to the next: look for a "
                   "race, or for state that is kept or never set.");
    }
    return false;
  }

  bool differs_much(const LaunchCheck& other) {
    if (!finding_.mismatch || other.call.actual.size() != failure_.call.actual.size())
      return false;
    const size_t k = failure_.grading.worst();
    return judge(other.call.actual[k], actual(), failure_.grading.bound(k)).grade == Grade::Fail;
  }

  bool reads_stray_memory() {
    const Fills fills = failure_.fills;
    if (!tester_.launch(failure_.data, {fills.guards, Fill::Zeros})->fails())
      return say("It passes if its outputs start as zeros, as with an accumulator that is never "
                 "zeroed, or zeros that are never stored.");
    return differs_much(*tester_.launch(failure_.data, {Fill::Zeros, fills.outputs})) &&
           say("Its results change with what lies next to its inputs: it reads out of bounds.");
  }

  bool is_rearranged() {
    for (size_t k = 0; k < failure_.data.inputs.size(); ++k)
      if (swaps_nibbles_of(k))
        return say("It is the golden's result with the two nibbles of each byte of input {} "
                   "swapped. The low one comes first.",
                   k);
    const std::string rearrangement = diagnose_layout(actual(), expected());
    return !rearrangement.empty() && say("It is the expected result {}.", rearrangement);
  }

  bool swaps_nibbles_of(size_t input) {
    Tensors inputs = failure_.data.inputs;
    const DType dtype = inputs[input].dtype();
    if (bit_width(dtype) != 4 && (!is_integral(dtype) || dtype == DType::Bool))
      return false;
    inputs[input] = with_nibbles_swapped(inputs[input]);
    const std::optional<Tensors> results = failure_.call.rerun(inputs);
    const size_t k = failure_.grading.worst();
    return results && k < results->size() && explains((*results)[k], actual(), expected());
  }

  bool depends_on_layout() {
    Point plain = point_;
    plain.layout = Layout::Contiguous;
    const bool is_plain = point_.layout == Layout::AsMade &&
                          std::ranges::all_of(failure_.data.inputs, &Tensor::is_contiguous);
    if (is_plain || passes_at(plain) != true)
      return false;
    if (point_.layout == Layout::Misaligned)
      return say("It passes on aligned inputs: it assumes more alignment than an element's.");
    return say("It passes on contiguous inputs: it ignores a stride, or misuses one.");
  }

  bool depends_on_values() {
    Point ordinary = point_;
    ordinary.values = Values::AsMade;
    if (point_.values == Values::AsMade || passes_at(ordinary) != true)
      return false;
    if (point_.values == Values::Large && finding_.kind == Kind::Nan)
      if (const auto shifted = launch_with(subtract_row_maxima); shifted && shifted->passes())
        return say("It passes on ordinary values, and on large ones whose rows have a maximum of "
                   "0. It overflows as exp does unless the maximum is subtracted first.");
    return say("It passes on ordinary values, and fails on these: {}.", name_of(point_.values));
  }

  bool depends_on_sizes() {
    for (size_t k = 0; k < point_.sizes.size(); ++k)
      if (is_baked(k) || drops_tail(k))
        return true;
    return false;
  }

  std::optional<bool> passes_with(size_t k, int64_t value) {
    Point other = point_;
    other.sizes[k].value = value;
    return passes_at(other);
  }

  bool is_baked(size_t k) {
    const Point::Extent& built = plan_.nominal.sizes[k];
    if (!plan_.is_dynamic(built.name) || point_.sizes[k].value == built.value)
      return false;
    return passes_with(k, built.value) == true && tester_.passes_if_built_for(point_) &&
           say("It passes at {0}={1}, for which it was built, and at {0}={2} if it is built for "
               "that: the size is baked into the dynamic axis.",
               built.name, built.value, point_.sizes[k].value);
  }

  bool drops_tail(size_t k) {
    const auto& [name, value, tile] = point_.sizes[k];
    if (tile == 0 || value % tile == 0)
      return false;
    const int64_t whole = (value / tile + 1) * tile;
    return whole == round_up(plan_.test.sizes[k], whole) && passes_with(k, whole) == true &&
           say("It passes at {}={}, a whole number of tiles of {}: the fault is in the last, "
               "partial tile.",
               name, whole, tile);
  }

  bool is_narrow(const LaunchCheck& smallest) {
    const double error = finding_.mismatch->relative_rms_error;
    for (const DType narrow : {DType::BFloat16, DType::Float16, DType::Float32}) {
      const auto fits = [=](const Tensor& tensor) {
        return identical(cast(cast(tensor, narrow), tensor.dtype()), tensor);
      };
      if (!fits(actual()) || fits(expected()))
        continue;
      const bool is_rounded = error <= ulp(narrow, 1);
      const bool is_confirmed = is_rounded || (error <= kSmallError && rounds_only_long_sums());
      if (!is_confirmed)
        break;
      finding_.kind = Kind::Precision;
      return say(
          "Every result is a {0} number, and {1}: look for a {0} accumulator or intermediate.",
          name_of(narrow),
          is_rounded ? "no further off than a few roundings would make it"
                     : "it is exact on inputs of 1 and -1, where nothing is rounded");
    }
    return builds_up(smallest) && rounds_only_long_sums() &&
           say("It is exact on inputs of 1 and -1, whose sums stay small, and not on short "
               "positive numbers, whose sums need more digits: look for an accumulator that is "
               "narrower than float32.");
  }

  bool builds_up(const LaunchCheck& smallest) const {
    const auto is_long = [](const Tensor& input) {
      return input.rank() > 0 && std::ranges::max(input.shape()) >= kLongAxis;
    };
    return std::ranges::any_of(smallest.data.inputs, is_long) &&
           std::min(finding_.mismatch->relative_rms_error,
                    smallest.grading.finding().mismatch->relative_rms_error) <= kSmallError;
  }

  /// Both kinds of input, and their products, fit every float format. A wrong factor or a missing
  /// term would show on both.
  bool rounds_only_long_sums() {
    const size_t k = failure_.grading.worst();
    const auto is_exact_on = [&](double (*draw)(uint64_t)) -> std::optional<bool> {
      const std::unique_ptr<LaunchCheck> checked = launch_with(drawing(draw));
      if (!checked || k >= checked->call.actual.size())
        return std::nullopt;
      return to_doubles(checked->call.actual[k]) == to_doubles(checked->call.expected[k]);
    };
    return is_exact_on([](uint64_t bits) { return bits & 1 ? 1.0 : -1.0; }) == true &&
           is_exact_on([](uint64_t bits) { return static_cast<double>(1 + bits % 15) / 16; }) ==
               false;
  }

  /// In 16 bits, rounding leaves too much of a small factor's error for `diagnose_layout`.
  void look_for_factor() {
    const std::vector<double> got = to_doubles(actual());
    std::vector<double> scaled = to_doubles(expected());
    const double factor = std::inner_product(got.begin(), got.end(), scaled.begin(), 0.0) /
                          std::inner_product(scaled.begin(), scaled.end(), scaled.begin(), 0.0);
    if (!(std::abs(factor - 1) < kSmallError) ||
        std::set(scaled.begin(), scaled.end()).size() < kFewestForFactor)
      return;
    for (double& number : scaled)
      number *= factor;
    const Tensor guess = make_tensor(expected().dtype(), expected().shape(), scaled);
    if (judge(actual(), guess, failure_.grading.bound(failure_.grading.worst())).grade ==
        Grade::Pass)
      say("It is the expected result scaled by {:.4g}.", factor);
  }

  void record_smallest(const LaunchCheck& smallest) {
    finding_.smallest = record_of(smallest.data);
    const Finding own = smallest.grading.finding();
    if (!own.mismatch)
      finding_.smallest->failure = split(trim(own.message), '\n').back();
    else if (own.mismatch->worst.empty())
      finding_.smallest->failure = summary(*own.mismatch);
    else
      finding_.smallest->failure = own.mismatch->value + summary(own.mismatch->worst.front());
  }

  KernelTester& tester_;
  const Plan& plan_;
  LaunchCheck& failure_;
  const Point& point_;
  Finding finding_;
};

} // namespace

Finding diagnose(KernelTester& tester, LaunchCheck& failure) {
  return Diagnosis(tester, failure).run();
}

} // namespace culpa::golden
