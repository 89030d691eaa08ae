// Tensors as `tolist()` gives them.
#include <algorithm>

#include <fmt/format.h>

#include "culpa/files/json.h"
#include "culpa/support/error.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using Elements = std::vector<const JsonValue*>;

/// The shape that the first list of each level implies.
Shape implied_shape(const JsonValue& lists) {
  Shape shape;
  for (const JsonValue* level = &lists; level && level->is_array();) {
    shape.push_back(std::ssize(*level));
    level = level->empty() ? nullptr : &level->front();
  }
  return shape;
}

std::string describe_item(const JsonValue& item) {
  return item.is_array() ? fmt::format("a list of {}", item.size()) : std::string(kind_of(item));
}

std::string describe_place(const Shape& index) {
  return index.empty() ? "it" : fmt::format("the item at [{}]", fmt::join(index, ", "));
}

void collect(const JsonValue& item, const Shape& shape, Shape& index, Elements& elements) {
  if (index.size() == shape.size()) {
    if (!item.is_number() && !item.is_boolean())
      throw Error("{}{} is {}; expected a number", item.is_array() ? "the lists are ragged: " : "",
                  describe_place(index), describe_item(item));
    return elements.push_back(&item);
  }
  const int64_t size = shape[index.size()];
  if (!item.is_array() || std::ssize(item) != size)
    throw Error("the lists are ragged: {} is {}; expected a list of {}", describe_place(index),
                describe_item(item), size);
  index.push_back(0);
  for (const JsonValue& inner : item) {
    collect(inner, shape, index, elements);
    ++index.back();
  }
  index.pop_back();
}

DType dtype_for(const Elements& elements) {
  const auto any = [&](auto holds) { return std::ranges::any_of(elements, holds); };
  if (any(&JsonValue::is_boolean)) {
    if (!std::ranges::all_of(elements, &JsonValue::is_boolean))
      throw Error("it mixes booleans and numbers; expected one or the other");
    return DType::Bool;
  }
  if (elements.empty() || any(&JsonValue::is_number_float))
    return DType::Float64;
  if (!any(&JsonValue::is_number_unsigned))
    return DType::Int64;
  if (any([](const JsonValue* item) {
        return !item->is_number_unsigned() && item->get<int64_t>() < 0;
      }))
    throw Error("its integers fit neither int64 nor uint64");
  return DType::UInt64;
}

template <typename Number>
void fill(Tensor& tensor, const Elements& elements) {
  std::vector<Number> numbers;
  numbers.reserve(elements.size());
  for (const JsonValue* element : elements)
    numbers.push_back(element->is_boolean() ? element->get<bool>() : element->get<Number>());
  store(tensor, 0, std::span<const Number>(numbers));
}

} // namespace

Tensor tensor_from_lists(const JsonValue& lists) {
  const Shape shape = implied_shape(lists);
  Shape index;
  Elements elements;
  collect(lists, shape, index, elements);

  Tensor tensor(dtype_for(elements), shape);
  if (is_integral(tensor.dtype()))
    fill<int64_t>(tensor, elements);
  else
    fill<double>(tensor, elements);
  return tensor;
}

} // namespace culpa
