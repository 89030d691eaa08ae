#include "culpa/hunt/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "culpa/graph/frontend.h"
#include "culpa/support/error.h"
#include "culpa/support/limits.h"
#include "culpa/support/random.h"
#include "culpa/support/text.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using Range = InputOptions::Range;
using Symbols = std::map<std::string, int64_t>;

/// An input of so few floats is probably a setting, such as a temperature, and those are positive.
constexpr int64_t kMostSettings = 4;

std::string describe(const Input& input) {
  Strings sizes;
  for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>{{.symbol = "..."}}))
    sizes.push_back(axis.size >= 0 ? std::to_string(axis.size)
                                   : (axis.symbol.empty() ? "?" : axis.symbol));
  return fmt::format("{}[{}]", name_of(input.dtype), join(sizes));
}

std::string describe_inputs(const Graph& graph) {
  Strings items;
  for (const Input& input : graph.inputs())
    items.push_back(fmt::format("'{}' {}", graph.value(input.value).name, describe(input)));
  return items.empty() ? "no inputs" : list_in_words(items, 16);
}

const Input& input_named(const Graph& graph, const std::string& name, std::string_view origin) {
  for (const Input& input : graph.inputs())
    if (graph.value(input.value).name == name)
      return input;
  throw Error("{} names the input '{}', which the model does not have; expected {}", origin, name,
              describe_inputs(graph));
}

bool admits(const Input& input, const Shape& shape) {
  return !input.shape ||
         std::ranges::equal(*input.shape, shape, [](const Dimension& axis, int64_t size) {
           return axis.size < 0 || axis.size == size;
         });
}

Symbols symbols_from(const Graph& graph, const InputOptions& options) {
  Symbols symbols;
  for (const auto& [name, shape] : options.shapes) {
    const Input& input = input_named(graph, name, "--input-shapes");
    if (!admits(input, shape))
      throw Error("--input-shapes makes '{}' {}; expected {}", name,
                  culpa::describe(input.dtype, shape), describe(input));
    for (size_t axis = 0; input.shape && axis < shape.size(); ++axis)
      symbols.emplace((*input.shape)[axis].symbol, shape[axis]);
  }
  symbols.erase("");
  return symbols;
}

/// A symbol may be a sum, as in "length + 1".
int64_t size_of(const std::string& symbol, int64_t usual, Symbols& symbols) {
  if (symbols.contains(symbol))
    return symbols[symbol];
  int64_t sum = 0;
  for (const std::string& part : split(symbol, '+')) {
    const std::string term(trim(part));
    if (const std::optional<double> number = parse_number(term);
        number && *number >= 0 && *number < 1e6)
      sum += static_cast<int64_t>(*number);
    else
      sum += term.empty() ? usual : symbols.try_emplace(term, usual).first->second;
  }
  return sum;
}

/// An axis that covers the cached tokens and the new ones is as long as both together.
void link_cache_lengths(const Graph& graph, Guess guess, Symbols& symbols) {
  std::string cached, fresh;
  Strings totals;
  for (const Input& input : graph.inputs())
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
      const Tokens tokens = tokens_along(axis);
      if (tokens == Tokens::CachedAndNew)
        totals.push_back(axis.symbol);
      else if (tokens == Tokens::Cached && cached.empty())
        cached = axis.symbol;
      else if (tokens == Tokens::New)
        fresh = axis.symbol;
    }
  if (cached.empty() || fresh.empty())
    return;
  const int64_t total =
      size_of(cached, guess.length, symbols) + size_of(fresh, guess.length, symbols);
  for (const std::string& symbol : totals)
    symbols.try_emplace(symbol, total);
}

Shape shape_for(const Input& input, Guess guess, Symbols& symbols) {
  Shape shape;
  for (const Dimension& axis : *input.shape) {
    const bool is_batch = is_batch_axis(*input.shape, shape.size());
    shape.push_back(axis.size >= 0 ? axis.size
                                   : size_of(axis.symbol, is_batch ? 1 : guess.length, symbols));
  }
  return shape;
}

/// The shortest second axis among the inputs, which is what a length can refer to.
int64_t sequence_length(const std::vector<Shape>& shapes) {
  std::optional<int64_t> least;
  for (const Shape& shape : shapes)
    if (shape.size() > 1)
      least = std::min(shape[1], least.value_or(shape[1]));
  return least.value_or(1);
}

Range range_for(const Input& input, InputHint hint, const Shape& shape, Guess guess,
                int64_t length) {
  if (input.dtype == DType::Bool)
    return {0, 1};
  if (input.index_bound)
    return {0, static_cast<double>(*input.index_bound - 1)};
  if (!is_integral(input.dtype)) {
    const bool is_setting = shape.size() <= 1 && element_count(shape) <= kMostSettings;
    return guess.may_be_negative && !is_setting && is_signed(input.dtype) ? Range{-1, 1}
                                                                          : Range{0.25, 1};
  }
  if (hint.is_length && shape.size() <= 1)
    return {static_cast<double>(length), static_cast<double>(length)};
  // Never zero, which could be a divisor. Narrow types mostly hold pixels and quantised data.
  return {1, !guess.may_be_negative ? 1.0 : (bit_width(input.dtype) == 8 ? 127.0 : 7.0)};
}

/// Ones, but for a padded tail. No row is all padding, since attention over nothing is NaN.
std::vector<double> mask_values(const Shape& shape) {
  std::vector<double> values(element_count(shape), 1);
  if (!shape.empty() && !values.empty())
    std::fill_n(values.rbegin(), shape.back() / 4, 0);
  return values;
}

std::vector<double> random_values(DType dtype, const Shape& shape, Range range, Random random) {
  std::vector<double> values(element_count(shape) * (is_complex(dtype) ? 2 : 1));
  for (double& value : values)
    value = is_integral(dtype)
                ? std::floor(random.between(std::ceil(range.low), std::floor(range.high) + 1))
                : random.between(range.low, range.high);
  return values;
}

} // namespace

void check_sample(const Graph& graph, const Sample& sample, std::string_view origin) {
  for (const auto& [name, tensor] : sample)
    if (const Input& input = input_named(graph, name, origin);
        input.dtype != tensor.dtype() || !admits(input, tensor.shape()))
      throw Error("{} gives the input '{}' as {}; expected {}", origin, name,
                  culpa::describe(tensor), describe(input));
  for (const Input& input : graph.inputs())
    if (const std::string& name = graph.value(input.value).name;
        std::ranges::find(sample, name, &NamedTensor::name) == sample.end())
      throw Error("{} lacks the input '{}'; expected {}", origin, name, describe_inputs(graph));
}

std::span<const Guess> input_guesses() {
  static constexpr auto kGuesses =
      std::to_array<Guess>({{16, true}, {16, false}, {224, true}, {1, false}});
  return kGuesses;
}

Sample make_sample(const Graph& graph, const InputOptions& options, Guess guess, size_t iteration) {
  for (const auto& [name, range] : options.ranges)
    if (!name.empty())
      input_named(graph, name, "--val-range");

  Symbols symbols = symbols_from(graph, options);
  link_cache_lengths(graph, guess, symbols);
  std::vector<Shape> shapes;
  for (const Input& input : graph.inputs()) {
    const std::string& name = graph.value(input.value).name;
    if (!options.shapes.contains(name) && !input.shape)
      throw Error("the model does not give the rank of input '{}'; expected --input-shapes or "
                  "--inputs",
                  name);
    shapes.push_back(options.shapes.contains(name) ? options.shapes.at(name)
                                                   : shape_for(input, guess, symbols));
    require_at_most(element_count(shapes.back()), kMaxMadeElements,
                    fmt::format("elements in the input '{}', which would be made up", name));
  }

  Sample sample;
  Random seeds(options.seed + (uint64_t{iteration} << 32));
  for (const Input& input : graph.inputs()) {
    const std::string& name = graph.value(input.value).name;
    const InputHint hint = hint_for_input(name);
    const Shape& shape = shapes[sample.size()];
    const auto given = options.ranges.find(options.ranges.contains(name) ? name : "");
    const bool is_given = given != options.ranges.end();
    const Range range =
        is_given ? given->second : range_for(input, hint, shape, guess, sequence_length(shapes));
    const Random random(seeds.bits());
    const bool is_mask = !is_given && hint.is_mask && !is_complex(input.dtype);
    sample.push_back(
        {name, make_tensor(input.dtype, shape,
                           is_mask ? mask_values(shape)
                                   : random_values(input.dtype, shape, range, random))});
  }
  return sample;
}

} // namespace culpa
