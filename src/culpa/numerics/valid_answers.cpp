#include "culpa/numerics/valid_answers.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>

#include "culpa/numerics/judge.h"
#include "culpa/numerics/precision.h"
#include "culpa/support/error.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

using Integers = std::vector<int64_t>;

/// Which answer to give: the nearest to `wanted` if that is set, and else the one after `turns`.
struct Wish {
  size_t position = 0;
  const Tensor* wanted = nullptr;
  size_t turns = 0;
};

/// Counts a negative index from the end. Throws `Error`, as all here does on operands that the op
/// should have refused.
int64_t within(int64_t index, int64_t length) {
  if (index < -length || index >= length)
    throw Error("index {} is out of range", index);
  return index < 0 ? index + length : index;
}

int64_t size_of_axes(const Shape& shape, size_t first, size_t stop) {
  return element_count({shape.begin() + first, shape.begin() + stop});
}

/// A copy of `base`, in which the first position of each pair gets the element of `source` at the
/// second.
Tensor with_elements(const Tensor& base, const Tensor& source,
                     std::span<const std::pair<int64_t, int64_t>> moves) {
  if (source.dtype() != base.dtype())
    throw Error("the formats differ");
  const size_t size = item_size(base.dtype());
  const std::shared_ptr<Storage> items = Storage::allocate(base.size() * size);
  gather(base, 0, base.size(), items->mutable_data());
  for (const auto& [to, from] : moves)
    gather(source, from, 1, items->mutable_data() + to * size);
  return view_items(items, 0, base.dtype(), base.shape());
}

/// Integers that sort as the elements of a row do, and that are equal where those are tied.
Integers keys_of(const Tensor& rows, int64_t row) {
  Integers keys(rows.shape().back());
  if (is_integral(rows.dtype())) {
    load(rows, row * std::ssize(keys), keys);
    return keys;
  }
  std::vector<double> numbers(keys.size());
  load(rows, row * std::ssize(keys), numbers);
  std::ranges::transform(numbers, keys.begin(), [](double number) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(number));
    return std::isnan(number) ? INT64_MAX : number < 0 ? -magnitude : magnitude;
  });
  return keys;
}

/// The indices that an op selected from one row.
struct SelectedRow {
  bool has(int64_t index) const { return index >= 0 && index < std::ssize(keys); }

  /// Sorts them as `wanted` is sorted, which holds indices or else keys.
  void order_like(const Integers& wanted, bool are_indices) {
    const auto rank_of = [&](int64_t index) {
      return std::pair(has(index) ? keys[index] : 0, index);
    };
    Integers places(wanted.size()), sorted = indices;
    std::iota(places.begin(), places.end(), 0);
    std::ranges::sort(places, {}, [&](int64_t place) {
      return are_indices ? rank_of(wanted[place]) : std::pair(wanted[place], place);
    });
    std::ranges::sort(sorted, {}, rank_of);
    for (size_t k = 0; k < places.size(); ++k)
      indices[places[k]] = sorted[k];
  }

  /// For each index, the one that comes so many turns later among those tied with it.
  Integers later_ties(size_t turns) const {
    std::unordered_map<int64_t, Integers> ties;
    for (const int64_t index : indices)
      ties[keys[index]];
    for (int64_t index = 0; has(index); ++index)
      if (const auto found = ties.find(keys[index]); found != ties.end())
        found->second.push_back(index);
    Integers later;
    for (const int64_t index : indices) {
      const Integers& tie = ties.at(keys[index]);
      later.push_back(
          tie[(std::ranges::lower_bound(tie, index) - tie.begin() + turns) % tie.size()]);
    }
    return later;
  }

  /// Takes each wanted index that is tied with ours. If one is wanted twice, the first place wins.
  void break_ties_like(const Integers& wanted) {
    std::vector<std::optional<size_t>> places(keys.size());
    for (size_t place = 0; place < indices.size(); ++place)
      places[indices[place]] = place;
    for (size_t place = indices.size(); place-- > 0;) {
      const int64_t ours = indices[place], theirs = wanted[place];
      if (!has(theirs) || keys[theirs] != keys[ours])
        continue;
      if (const std::optional<size_t> other = places[theirs])
        indices[*other] = ours;
      indices[place] = theirs;
      std::swap(places[ours], places[theirs]);
    }
  }

  void turn(size_t turns, bool has_open_ties, bool has_open_order) {
    const Integers before = indices;
    if (has_open_ties)
      break_ties_like(later_ties(turns));
    // A rotation can undo what that did, which the first turn must not.
    if (has_open_order && (turns > 1 || indices == before))
      std::ranges::rotate(indices, indices.begin() + turns % indices.size());
  }

  Integers keys, indices;
};

std::vector<Tensor> reselect(const OpenOp& op, const Wish& wish) {
  const Tensor& source = op.operands.front();
  int64_t outer = 1, length = source.size(), inner = 1;
  if (!op.latitude.axes.empty() && source.rank() > 0) {
    const size_t axis = within(op.latitude.axes.front(), std::ssize(source.shape()));
    outer = size_of_axes(source.shape(), 0, axis);
    length = source.shape()[axis];
    inner = source.size() / (outer * length);
  }
  const auto rows_of = [&](const Tensor& tensor) {
    return tensor.reshape({outer, tensor.size() / (outer * inner), inner})
        .permute(std::array<size_t, 3>{0, 2, 1});
  };
  const Tensor key_rows = rows_of(source), index_rows = rows_of(op.results.back());
  const Tensor wanted_rows = wish.wanted ? rows_of(*wish.wanted) : index_rows;
  const bool wants_indices = wish.position + 1 == op.results.size();
  const bool has_open_ties = op.latitude.kind != Latitude::Kind::Order,
             has_open_order = op.latitude.kind == Latitude::Kind::Order ||
                              op.latitude.kind == Latitude::Kind::TiesAndOrder;
  const int64_t count = index_rows.shape().back();

  Integers indices(index_rows.size());
  std::vector<std::pair<int64_t, int64_t>> moves;
  for (int64_t number = 0; number < outer * inner; ++number) {
    SelectedRow row{keys_of(key_rows, number), keys_of(index_rows, number)};
    if (!std::ranges::all_of(row.indices, [&](int64_t index) { return row.has(index); }))
      return op.results;
    if (!wish.wanted)
      row.turn(wish.turns, has_open_ties, has_open_order);
    if (wish.wanted && has_open_order)
      row.order_like(keys_of(wanted_rows, number), wants_indices);
    if (wish.wanted && has_open_ties && wants_indices)
      row.break_ties_like(keys_of(wanted_rows, number));
    for (int64_t place = 0; place < count; ++place) {
      const int64_t to = (number / inner * count + place) * inner + number % inner;
      indices[to] = row.indices[place];
      moves.emplace_back(to, (number / inner * length + indices[to]) * inner + number % inner);
    }
  }

  std::vector<Tensor> results = op.results;
  results.back() = Tensor(results.back().dtype(), results.back().shape());
  store(results.back(), 0, indices);
  if (results.size() > 1)
    results.front() = with_elements(results.front(), source, moves);
  return results;
}

std::vector<Tensor> flip_signs(const OpenOp& op, const Wish& wish) {
  // For each element of a result, the number of its matrix and that of its vector.
  const auto vector_of = [&](size_t position, int64_t element) {
    const Shape& shape = op.results[position].shape();
    const int64_t rows = shape.at(shape.size() - 2), columns = shape.back();
    const int64_t vector =
        op.latitude.axes[position] == -1 ? element % columns : element / columns % rows;
    return element / (rows * columns) << 32 | vector;
  };
  std::unordered_map<int64_t, double> agreement;
  if (wish.wanted) {
    const std::vector<double> ours = to_doubles(op.results[wish.position]),
                              theirs = to_doubles(*wish.wanted);
    for (int64_t k = 0; k < std::ssize(ours); ++k)
      agreement[vector_of(wish.position, k)] += ours[k] * theirs[k];
  }
  std::vector<Tensor> results = op.results;
  for (size_t position = 0; position < results.size(); ++position) {
    if (op.latitude.axes.at(position) == 0)
      continue;
    std::vector<double> numbers = to_doubles(results[position]);
    for (int64_t k = 0; k < std::ssize(numbers); ++k)
      if (const int64_t vector = vector_of(position, k);
          wish.wanted ? agreement[vector] < 0 : vector % wish.turns == 0)
        numbers[k] = -numbers[k];
    results[position] = make_tensor(results[position].dtype(), results[position].shape(), numbers);
  }
  return results;
}

Tensor broadcast(const Tensor& given, const Shape& shape) {
  const Tensor tensor = given.contiguous();
  Strides strides(shape.size());
  for (size_t back = 1; back <= std::min(tensor.rank(), shape.size()); ++back)
    if (const size_t axis = tensor.rank() - back; tensor.shape()[axis] > 1)
      strides[shape.size() - back] = tensor.strides()[axis];
  return {tensor.storage(), tensor.bit_offset() / 8, tensor.dtype(), shape, strides};
}

/// The updates of a scatter, and for each the position that it is written to.
struct Writes {
  Tensor updates;
  Integers destinations;
};

Writes writes_of_elements(const OpenOp& op) {
  const Tensor &data = op.results.front(), &indices = op.operands.at(1);
  const size_t axis = within(op.latitude.axes.at(0), std::ssize(data.shape()));
  Writes writes{op.operands.at(2), to_integers(indices)};
  if (indices.rank() != data.rank() || writes.updates.rank() != data.rank())
    throw Error("the ranks differ");
  for (size_t each = 0; each < data.rank(); ++each)
    writes.updates = writes.updates.slice(each, 0, indices.shape()[each]);
  const Strides strides = contiguous_strides(data.shape());
  for (int64_t k = 0; k < indices.size(); ++k) {
    Integers place = unravel(k, indices.shape());
    place[axis] = within(writes.destinations[k], data.shape()[axis]);
    writes.destinations[k] =
        std::inner_product(place.begin(), place.end(), strides.begin(), int64_t{0});
  }
  return writes;
}

/// `indices` are for consecutive axes of the data, from `first` on.
Writes writes_of_slices(const Shape& data, size_t first, std::span<const Tensor> indices,
                        const Tensor& updates) {
  const size_t stop = first + indices.size();
  if (stop > data.size())
    throw Error("there are more indices than axes");
  Shape common;
  for (const Tensor& each : indices) {
    if (each.dtype() == DType::Bool || each.dtype() == DType::UInt8)
      throw Error("it is a mask, which repeats no index");
    common.insert(common.begin(), each.rank() - std::min(each.rank(), common.size()), 1);
    std::transform(each.shape().rbegin(), each.shape().rend(), common.rbegin(), common.rbegin(),
                   std::ranges::max);
  }
  Integers slices(element_count(common));
  for (size_t axis = first; axis < stop; ++axis) {
    const Integers along = to_integers(broadcast(indices[axis - first], common));
    for (size_t k = 0; k < slices.size(); ++k)
      slices[k] = slices[k] * data[axis] + within(along[k], data[axis]);
  }

  common.insert(common.begin(), data.begin(), data.begin() + first);
  common.insert(common.end(), data.begin() + stop, data.end());
  Writes writes{broadcast(updates, common)};
  const int64_t middle = size_of_axes(data, first, stop),
                inner = size_of_axes(data, stop, data.size());
  for (int64_t outer = 0; outer < size_of_axes(data, 0, first); ++outer)
    for (const int64_t slice : slices)
      for (int64_t k = 0; k < inner; ++k)
        writes.destinations.push_back((outer * middle + slice) * inner + k);
  return writes;
}

Writes writes_of(const OpenOp& op) {
  const Shape& shape = op.results.front().shape();
  if (op.latitude.kind == Latitude::Kind::ScatterElements)
    return writes_of_elements(op);
  if (const Integers& axes = op.latitude.axes; op.latitude.kind == Latitude::Kind::ScatterSlices) {
    const Tensor& updates = op.operands.at(1 + axes.size());
    return writes_of_slices(shape, within(axes.at(0), std::ssize(shape)),
                            std::span(op.operands).subspan(1, axes.size()), updates);
  }
  const Tensor& coordinates = op.operands.at(1);
  const size_t last = within(-1, std::ssize(coordinates.shape()));
  std::vector<Tensor> indices;
  indices.reserve(coordinates.shape()[last]);
  for (int64_t k = 0; k < coordinates.shape()[last]; ++k)
    indices.push_back(coordinates.slice(last, k, k + 1)
                          .reshape({coordinates.shape().begin(), coordinates.shape().end() - 1}));
  return writes_of_slices(shape, 0, indices, op.operands.at(2));
}

std::vector<Tensor> rescatter(const OpenOp& op, const Wish& wish) {
  const Tensor& result = op.results.front();
  const auto [updates, destinations] = writes_of(op);
  std::vector<std::pair<int64_t, int64_t>> writes, moves;
  for (const int64_t destination : destinations)
    writes.emplace_back(within(destination, result.size()), writes.size());
  std::ranges::sort(writes);

  const std::vector<double> numbers = to_doubles(updates),
                            aims = to_doubles(wish.wanted ? *wish.wanted : result);
  const auto distance = [&](const std::pair<int64_t, int64_t>& write) {
    return error_between(numbers[write.second], aims[write.first]);
  };
  for (auto first = writes.begin(); first != writes.end();) {
    const std::span rivals(first,
                           std::ranges::upper_bound(writes, std::pair(first->first, INT64_MAX)));
    const size_t nearest = std::ranges::min_element(rivals, {}, distance) - rivals.begin();
    if (rivals.size() > 1)
      moves.push_back(rivals[(nearest + wish.turns) % rivals.size()]);
    first += std::ssize(rivals);
  }
  // An op that works in place has its result under several names.
  std::vector<Tensor> results = op.results;
  std::ranges::replace_if(results, std::bind_front(identical, result),
                          with_elements(result, updates, moves));
  return results;
}

std::vector<Tensor> answer(const OpenOp& op, const Wish& wish) try {
  const auto is_usable = [](const Tensor& tensor) {
    return tensor.size() > 0 && !is_complex(tensor.dtype()) && bit_width(tensor.dtype()) >= 8;
  };
  if (op.operands.empty() || op.results.empty() || !std::ranges::all_of(op.operands, is_usable) ||
      !std::ranges::all_of(op.results, is_usable))
    return op.results;
  switch (op.latitude.kind) {
  case Latitude::Kind::FloatTies:
    return is_integral(op.operands.front().dtype()) ? op.results : reselect(op, wish);
  case Latitude::Kind::Ties:
  case Latitude::Kind::Order:
  case Latitude::Kind::TiesAndOrder:
    return reselect(op, wish);
  case Latitude::Kind::Signs:
    return flip_signs(op, wish);
  default:
    return rescatter(op, wish);
  }
} catch (const Error&) {
  return op.results;
} catch (const std::out_of_range&) {
  return op.results;
}

} // namespace

std::vector<Tensor> nearest_answer(const OpenOp& op, size_t position, const Tensor& wanted) {
  return answer(op, {position, &wanted});
}

std::vector<Tensor> other_answer(const OpenOp& op, size_t turns) {
  return answer(op, {.turns = turns});
}

} // namespace culpa
