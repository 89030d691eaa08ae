#include "culpa/files/nested_lists.h"

#include <algorithm>

#include <fmt/format.h>

#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using List = JsonValue::List;
using Elements = std::vector<const JsonValue*>;

/// The shape that the first list of each level implies.
Shape implied_shape(const JsonValue& lists) {
  Shape shape;
  for (const JsonValue* level = &lists; level && level->is<List>();) {
    const List& items = level->as<List>();
    shape.push_back(std::ssize(items));
    level = items.empty() ? nullptr : &items.front();
  }
  return shape;
}

std::string describe_item(const JsonValue& item) {
  return item.is<List>() ? fmt::format("a list of {}", item.as<List>().size())
                         : std::string(item.kind());
}

std::string describe_place(const Shape& index) {
  return index.empty() ? "it" : fmt::format("the item at [{}]", fmt::join(index, ", "));
}

void collect(const JsonValue& item, const Shape& shape, Shape& index, Elements& elements) {
  if (index.size() == shape.size()) {
    if (!item.is<double>() && !item.is<int64_t>() && !item.is<uint64_t>() && !item.is<bool>())
      throw Error("{}{} is {}; expected a number", item.is<List>() ? "the lists are ragged: " : "",
                  describe_place(index), describe_item(item));
    return elements.push_back(&item);
  }
  const int64_t size = shape[index.size()];
  if (!item.is<List>() || std::ssize(item.as<List>()) != size)
    throw Error("the lists are ragged: {} is {}; expected a list of {}", describe_place(index),
                describe_item(item), size);
  index.push_back(0);
  for (const JsonValue& inner : item.as<List>()) {
    collect(inner, shape, index, elements);
    ++index.back();
  }
  index.pop_back();
}

DType dtype_for(const Elements& elements) {
  const auto any = [&](auto holds) { return std::ranges::any_of(elements, holds); };
  if (any(&JsonValue::is<bool>)) {
    if (!std::ranges::all_of(elements, &JsonValue::is<bool>))
      throw Error("it mixes booleans and numbers; expected one or the other");
    return DType::Bool;
  }
  if (elements.empty() || any(&JsonValue::is<double>))
    return DType::Float64;
  if (!any(&JsonValue::is<uint64_t>))
    return DType::Int64;
  if (any([](const JsonValue* item) { return item->is<int64_t>() && item->as<int64_t>() < 0; }))
    throw Error("its integers fit neither int64 nor uint64");
  return DType::UInt64;
}

template <typename Number>
void fill(Tensor& tensor, const Elements& elements) {
  std::vector<Number> numbers;
  numbers.reserve(elements.size());
  const auto add = [&]<typename T>(const T& number) {
    if constexpr (std::is_arithmetic_v<T>)
      numbers.push_back(static_cast<Number>(number));
  };
  for (const JsonValue* element : elements)
    std::visit(add, element->value);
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
