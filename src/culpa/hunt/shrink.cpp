#include "culpa/hunt/shrink.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

#include "culpa/hunt/signature.h"
#include "culpa/support/random.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

constexpr size_t kMostProbes = 48;
constexpr size_t kMostTries = 160;
constexpr double kMostSeconds = 15;
/// A smaller case must fail by a wide margin, or it may have become a matter of rounding.
constexpr double kClearSeverity = 8;
constexpr int64_t kLargestSimplified = 1 << 20;

/// A copy without gaps, whose axes lie in memory in the same order as before.
Tensor compact(const Tensor& tensor) {
  std::vector<size_t> order(tensor.rank()), back(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t axis) { return tensor.strides()[axis]; });
  for (size_t k = 0; k < order.size(); ++k)
    back[order[k]] = k;
  return tensor.permute(order).contiguous().permute(back);
}

template <typename Change>
Tensor mapped(const Tensor& tensor, Change change) {
  std::vector<double> values = to_doubles(tensor);
  for (size_t k = 0; k < values.size(); ++k)
    values[k] = change(values[k], k);
  return make_tensor(tensor.dtype(), tensor.shape(), values);
}

Tensor filled(const Tensor& like, double value) {
  return mapped(like, [=](double, size_t) { return value; });
}

/// 1 to 7, over and over: small, and unlike from row to row.
Tensor counting(const Tensor& like) {
  return mapped(like, [](double, size_t k) { return static_cast<double>(k % 7 + 1); });
}

/// Random numbers that share only their sign, and their size to a power of two, with the original.
Tensor scrambled(const Tensor& like, uint64_t seed) {
  double low = 0, high = 0;
  for (const double value : to_doubles(like))
    if (std::isfinite(value)) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
  const auto rounded = [](double size) {
    return size > 0 ? std::exp2(std::floor(std::log2(size))) : 0;
  };
  Random random(seed);
  const double slack = is_integral(like.dtype()) ? 1 : 0;
  return mapped(like, [&](double value, size_t) {
    return std::isfinite(value) ? random.between(-rounded(-low), rounded(high) + slack) : value;
  });
}

} // namespace

Shrinker::Shrinker(Case culprit)
    : best_(std::move(culprit)), signature_(Signatures(best_.prober.graph()).of(best_.outcome)),
      least_severity_(std::min(best_.outcome.severity, kClearSeverity)),
      structure_(static_operands(best_.prober.graph(), best_.cut)) {
  for (const std::vector<ValueId>* group : {&best_.cut.inputs, &best_.cut.constants})
    for (const ValueId id : *group)
      if (best_.cut.values->find(id) && std::ranges::count(structure_, id) == 0)
        data_.push_back(id);
  private_ = data_;
}

void Shrinker::shrink() {
  shorten_axes(/*by_position=*/false);
  shorten_axes(/*by_position=*/true);
  simplify_values();
}

void Shrinker::shorten_axes(bool by_position) {
  std::set<Axes> all;
  for (const ValueId id : data_)
    for (size_t axis = 0; axis < tensor(id).rank(); ++axis)
      all.insert({tensor(id).shape()[axis],
                  by_position ? std::optional(tensor(id).rank() - axis) : std::nullopt});
  for (const Axes axes : all | std::views::reverse)
    for (int64_t length = 1; length < axes.size && !is_spent(); length += length < 4 ? 1 : length)
      if (try_edits(shortened(axes, length)) || (by_position && length == 2))
        break;
}

Shrinker::Edits Shrinker::shortened(Axes axes, int64_t length) const {
  const auto matches = [&](const Tensor& each, size_t axis) {
    return each.shape()[axis] == axes.size &&
           axes.from_last.value_or(each.rank() - axis) == each.rank() - axis;
  };
  // Where only some elements are wrong, the worst one is kept.
  int64_t start = 0;
  if (const Evidence* worst = best_.outcome.worst(); worst && !worst->judgement.worst.empty()) {
    const Tensor& result = tensor(worst->value);
    for (size_t axis = 0; axis < result.rank(); ++axis)
      if (matches(result, axis))
        start = std::min(unravel(worst->judgement.worst.front(), result.shape())[axis],
                         axes.size - length);
  }

  Edits edits;
  for (const ValueId id : data_) {
    Tensor part = tensor(id);
    for (size_t axis = 0; axis < part.rank(); ++axis)
      if (matches(part, axis))
        part = part.slice(axis, start, start + length);
    if (part.shape() != tensor(id).shape())
      edits.emplace_back(id, compact(part));
  }
  for (const ValueId id : structure_) {
    if (edits.empty() || !best_.cut.values->find(id) || !is_integral(tensor(id).dtype()))
      continue;
    std::vector<int64_t> sizes = to_integers(tensor(id));
    std::ranges::replace(sizes, axes.size, length);
    Tensor changed(tensor(id).dtype(), tensor(id).shape());
    store(changed, 0, sizes);
    edits.emplace_back(id, std::move(changed));
  }
  return edits;
}

void Shrinker::simplify_values() {
  for (const ValueId id : data_) {
    const Tensor original = tensor(id);
    if (original.size() < 2 || original.size() > kLargestSimplified || !original.is_contiguous())
      continue;
    for (const Tensor& plain : {filled(original, 1), counting(original)})
      if (!is_spent() && (identical(plain, original) || try_edits({{id, plain}}))) {
        std::erase(private_, id);
        break;
      }
    const Tensor whole = mapped(original, [](double value, size_t) { return std::round(value); });
    if (std::ranges::count(private_, id) && is_float(whole.dtype()) && !is_spent() &&
        !identical(whole, original))
      try_edits({{id, whole}});
  }
}

std::vector<ValueId> Shrinker::anonymize() {
  constexpr uint64_t kDraws = 4;
  std::erase_if(private_, [&](ValueId id) {
    const Tensor original = tensor(id);
    if (original.size() == 0)
      return true;
    for (uint64_t seed = 0; seed < kDraws; ++seed)
      if (try_edits({{id, scrambled(original, uint64_t{id} * kDraws + seed)}}))
        return true;
    return try_edits({{id, counting(original)}}) || try_edits({{id, filled(original, 0)}});
  });
  return private_;
}

bool Shrinker::try_edits(const Edits& edits) {
  if (edits.empty())
    return false;
  ++tries_;
  auto values = std::make_shared<Values>(*best_.cut.values);
  for (const auto& [id, replacement] : edits)
    values->set(id, replacement);
  Cut edited = best_.cut;
  edited.values = std::move(values);
  const Prober& prober = best_.prober;
  const std::optional<Cut> cut = prober.reference->recompute(*prober.model, edited);
  if (!cut)
    return false;

  ++probes_;
  Outcome outcome = prober.probe(*cut);
  if (!is_same_bug(*cut, outcome))
    return false;
  best_.cut = *cut;
  best_.outcome = std::move(outcome);
  return has_changed_ = true;
}

bool Shrinker::is_same_bug(const Cut& cut, const Outcome& outcome) const {
  if (Signatures(best_.prober.graph()).of(outcome) != signature_ ||
      outcome.flaw != best_.outcome.flaw || outcome.severity < least_severity_)
    return false;
  // Values that make the reference give NaN, or nothing at all, lead to other bugs.
  return std::ranges::none_of(live_results(best_.prober.graph(), cut.nodes), [&](ValueId id) {
    const Tensor *now = cut.values->find(id), *before = best_.cut.values->find(id);
    return now && before &&
           ((has(*now, NonFinite::Either) && !has(*before, NonFinite::Either)) ||
            (now->size() == 0 && before->size() > 0));
  });
}

bool Shrinker::is_spent() const {
  return probes_ >= kMostProbes || tries_ >= kMostTries || seconds_since(start_) > kMostSeconds;
}

} // namespace culpa
