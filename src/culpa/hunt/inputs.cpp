#include "culpa/hunt/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <nlohmann/json.hpp>

#include "culpa/graph/frontend.h"
#include "culpa/support/append.h"
#include "culpa/support/error.h"
#include "culpa/support/limits.h"
#include "culpa/support/random.h"
#include "culpa/support/text.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/strings.h"

namespace culpa {
namespace {

using Range = InputOptions::Range;
using Symbols = std::map<std::string, int64_t>;

/// An input of so few floats is probably a setting, such as a temperature, and those are positive.
constexpr int64_t kMostSettings = 4;
constexpr int64_t kUsualLength = 16;
constexpr int64_t kLongestAxis = 1'000'000;
constexpr int64_t kItemsInSequence = 3;

std::string describe(const Input& input) {
  Strings sizes;
  for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>{{.symbol = "..."}}))
    sizes.push_back(axis.size >= 0 ? std::to_string(axis.size)
                                   : (axis.symbol.empty() ? "?" : axis.symbol));
  const std::string_view prefix =
      std::array{"", "a sequence, or its items stacked as ", "a map, or its values as "}.at(
          static_cast<size_t>(input.container));
  return fmt::format("{}{}[{}]", prefix, name_of(input.dtype), join(sizes));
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

bool admits(const Input& input, const Tensor& tensor) {
  const std::string_view nesting = tensor.nesting();
  if (nesting == "null")
    return input.is_optional;
  const Container given = nesting.starts_with(R"({"keys")") ? Container::Map : Container::Sequence;
  if (tensor.is_nested() && given == input.container)
    return tensor.size() == 0 || input.dtype == tensor.dtype();
  // A list of like items will do for a tensor.
  return (!tensor.is_nested() || nesting.starts_with(R"({"count")")) &&
         input.dtype == tensor.dtype() && admits(input, tensor.shape()) &&
         (input.container != Container::Sequence || tensor.rank() > 0);
}

/// As `_worker/nesting.py` describes it.
nlohmann::json nesting_for(const Input& input, const Shape& shape) {
  if (input.container == Container::Sequence)
    return {{"count", shape.front()}, {"each", Shape(shape.begin() + 1, shape.end())}};
  if (input.container == Container::None)
    return shape;
  nlohmann::json keys = input.keys;
  if (input.key_dtype == DType::String)
    std::ranges::transform(input.keys, keys.begin(), string_of_code);
  return {{"keys", keys}};
}

/// An axis with no symbol is linked to no other.
std::string symbol_of(const Graph& graph, const Input& input, size_t axis) {
  const std::string& symbol = (*input.shape)[axis].symbol;
  return symbol.empty() ? fmt::format("{}[{}]", graph.value(input.value).name, axis) : symbol;
}

Symbols symbols_from(const Graph& graph, const InputOptions& options) {
  Symbols symbols;
  for (const auto& [name, shape] : options.shapes) {
    const Input& input = input_named(graph, name, "--input-shapes");
    if (!admits(input, shape))
      throw Error("--input-shapes makes '{}' {}; expected {}", name,
                  culpa::describe(input.dtype, shape), describe(input));
    for (size_t axis = 0; input.shape && axis < shape.size(); ++axis)
      symbols.emplace(symbol_of(graph, input, axis), shape[axis]);
  }
  return symbols;
}

int64_t size_of_factor(const std::string& factor, int64_t usual, Symbols& symbols) {
  if (const std::optional<double> number = parse_number(factor);
      number && *number >= 0 && *number < kLongestAxis)
    return static_cast<int64_t>(*number);
  return factor.empty() ? usual : symbols.try_emplace(factor, usual).first->second;
}

/// A symbol may be a sum of products, as in "2*length + 1".
int64_t size_of(const std::string& symbol, int64_t usual, Symbols& symbols) {
  if (symbols.contains(symbol))
    return symbols[symbol];
  int64_t sum = 0;
  for (const std::string& term : split(symbol, '+')) {
    int64_t product = 1;
    for (const std::string& factor : split(term, '*'))
      product = std::min(product * size_of_factor(std::string(trim(factor)), usual, symbols),
                         kLongestAxis);
    sum += product;
  }
  return sum;
}

/// An axis that covers the cached tokens and the new ones is as long as both together.
void link_cache_lengths(const Graph& graph, const Guess& guess, Symbols& symbols) {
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

/// The axes that are taken for the batch. Beside inputs that have one, an input with none is likely
/// to be a recurrent state, whose batch is its first dynamic axis.
Strings batch_symbols(const Graph& graph) {
  Strings batches, of_states;
  std::map<std::string, size_t> uses;
  for (const Input& input : graph.inputs()) {
    const size_t before = batches.size();
    std::optional<size_t> first;
    for (size_t axis = input.container != Container::None ? 1 : 0;
         input.shape && axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis].size >= 0)
        continue;
      first = first.value_or(axis);
      if (const std::string symbol = symbol_of(graph, input, axis);
          !is_batch_axis(*input.shape, axis))
        ++uses[symbol];
      else if (!uses.contains(symbol))
        batches.push_back(symbol);
    }
    if (first && batches.size() == before && input.shape->size() == 3 &&
        tokens_along((*input.shape)[*first]) == Tokens::None)
      of_states.push_back(symbol_of(graph, input, *first));
  }
  if (!batches.empty())
    append(batches, of_states);
  return batches;
}

std::vector<Shape> make_shapes(const Graph& graph, const InputOptions& options,
                               const Guess& guess) {
  Symbols symbols = symbols_from(graph, options);
  symbols.insert(guess.sizes.begin(), guess.sizes.end());
  link_cache_lengths(graph, guess, symbols);
  for (const std::string& symbol : batch_symbols(graph))
    symbols.try_emplace(symbol, guess.batch);

  std::vector<Shape> shapes;
  for (const Input& input : graph.inputs()) {
    const std::string& name = graph.value(input.value).name;
    if (options.shapes.contains(name)) {
      shapes.push_back(options.shapes.at(name));
      continue;
    }
    if (!input.shape)
      throw Error("the model does not give the rank of input '{}'; expected --input-shapes or "
                  "--inputs",
                  name);
    if (input.container == Container::Sequence)
      symbols.try_emplace(symbol_of(graph, input, 0), kItemsInSequence);
    Shape& shape = shapes.emplace_back();
    for (const Dimension& axis : *input.shape)
      shape.push_back(axis.size >= 0
                          ? axis.size
                          : size_of(symbol_of(graph, input, shape.size()), guess.length, symbols));
  }
  return shapes;
}

/// The shortest second axis among the inputs, which is what a length can refer to. That of a cache
/// or an image counts heads or channels, and serves only if there is no other.
int64_t sequence_length(const std::vector<Shape>& shapes) {
  std::optional<std::pair<bool, int64_t>> least;
  for (const Shape& shape : shapes)
    if (shape.size() > 1) {
      const std::pair rated(shape.size() > 3, shape[1]);
      least = std::min(rated, least.value_or(rated));
    }
  return least ? least->second : 1;
}

std::optional<Length> as_length(const Graph& graph, const Input& input, const Shape& shape) {
  if (!is_integral(input.dtype) || input.dtype == DType::Bool)
    return std::nullopt;
  const bool is_named = hint_for_input(graph.value(input.value).name).is_length &&
                        shape.size() <= 1 && !input.index_bound;
  return is_named && !input.length ? Length() : input.length;
}

int64_t count_tokens(const Graph& graph, const Length& length, const std::vector<Shape>& shapes) {
  int64_t count = sequence_length(shapes) + length.offset;
  for (size_t k = 0; k < shapes.size(); ++k)
    if (graph.inputs()[k].value == length.cache && length.axis < shapes[k].size())
      count += shapes[k][length.axis];
  return count;
}

bool is_setting(const Shape& shape) {
  return shape.size() <= 1 && element_count(shape) <= kMostSettings;
}

Range range_for(const Input& input, const Shape& shape, const Guess& guess) {
  if (input.dtype == DType::Bool)
    return {0, 1};
  if (input.index_bound)
    return {0, static_cast<double>(*input.index_bound - 1)};
  if (!is_integral(input.dtype)) {
    return guess.may_be_negative && !is_setting(shape) && is_signed(input.dtype) ? Range{-1, 1}
                                                                                 : Range{0.25, 1};
  }
  // Never zero, which could be a divisor. Narrow types mostly hold pixels and quantised data.
  return {1, !guess.may_be_negative ? 1.0 : (bit_width(input.dtype) == 8 ? 127.0 : 7.0)};
}

/// Ones, but for a padded tail. No row is all padding, since attention over nothing is NaN.
std::vector<double> mask_values(const Shape& shape, const Guess& guess) {
  std::vector<double> values(element_count(shape), 1);
  if (guess.is_padded && !shape.empty() && !values.empty())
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

/// Puts known categories in the columns that have any.
void draw_categories(const Input& input, Tensor& tensor, Random random) {
  for (int64_t k = 0; k < tensor.size() && !input.vocabularies.empty(); ++k) {
    const std::vector<int64_t>& known = input.vocabularies[k % input.vocabularies.size()];
    if (known.empty())
      continue;
    const int64_t category = known[random.bits() % known.size()];
    if (is_integral(tensor.dtype()))
      store(tensor, k, std::span(&category, 1));
    else
      store(tensor, k, std::vector{static_cast<double>(category)});
  }
}

const Range* given_range(const InputOptions& options, const std::string& name) {
  const auto given = options.ranges.find(options.ranges.contains(name) ? name : "");
  return given == options.ranges.end() ? nullptr : &given->second;
}

} // namespace

void check_sample(const Graph& graph, const Sample& sample, std::string_view origin) {
  for (const auto& [name, tensor] : sample)
    if (const Input& input = input_named(graph, name, origin); !admits(input, tensor))
      throw Error("{} gives the input '{}' as {}; expected {}", origin, name,
                  culpa::describe(tensor), describe(input));
  for (const Input& input : graph.inputs())
    if (const std::string& name = graph.value(input.value).name;
        !input.is_optional && std::ranges::find(sample, name, &NamedTensor::name) == sample.end())
      throw Error("{} lacks the input '{}'; expected {}", origin, name, describe_inputs(graph));
}

Tensor value_for(const Graph& graph, const Input& input, const Sample& sample) {
  const auto found = std::ranges::find(sample, graph.value(input.value).name, &NamedTensor::name);
  if (found == sample.end())
    return Tensor().with_nesting("null");
  const Tensor& tensor = found->tensor;
  if (input.container == Container::None && !input.is_optional)
    return tensor.with_nesting("");
  if (tensor.nesting() == "null" || (tensor.is_nested() && input.container != Container::None))
    return tensor;
  return tensor.with_nesting(nesting_for(input, tensor.shape())
                                 .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

std::vector<Guess> input_guesses(const Graph& graph) {
  constexpr size_t kMostExceptions = 6;
  constexpr int64_t kImageSide = 224, kSecondOfAudio = 16000;
  std::vector<Guess> guesses = {{kUsualLength, true},
                                {kUsualLength, true, false},
                                {kUsualLength, false, false},
                                {kImageSide, true},
                                {kUsualLength, true, false, kUsualLength}};
  // One axis may cover a cache and the new tokens, be a batch or one step, or count colours.
  Strings symbols;
  for (const Input& input : graph.inputs())
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis)
      if (const std::string symbol = symbol_of(graph, input, axis);
          (*input.shape)[axis].size < 0 && !is_batch_axis(*input.shape, axis) &&
          std::ranges::count(symbols, symbol) == 0 && symbols.size() < kMostExceptions)
        symbols.push_back(symbol);
  for (const int64_t size : {2 * kUsualLength, int64_t{1}, int64_t{3}})
    for (const std::string& symbol : symbols)
      guesses.push_back({kUsualLength, true, false, 1, {{symbol, size}}});
  guesses.insert(guesses.end(), {{1, false, false},
                                 {kImageSide, true, false, kImageSide},
                                 {kSecondOfAudio, true, false},
                                 {kSecondOfAudio, true, false, kSecondOfAudio}});

  // The long sizes are for inputs with few dynamic axes.
  constexpr double kMostGuessedElements = 1 << 22;
  const auto is_too_large = [&](const Guess& guess) {
    return (guess.batch > 1 || guess.length > kImageSide) &&
           std::ranges::any_of(graph.inputs(), [&](const Input& input) {
             double count = 1;
             for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
               const int64_t size = (*input.shape)[axis].size;
               const int64_t open = is_batch_axis(*input.shape, axis) ? guess.batch : guess.length;
               count *= static_cast<double>(size >= 0 ? size : open);
             }
             // A long run of tokens would take the square of its length in attention.
             return count > kMostGuessedElements ||
                    (guess.length > kImageSide && is_integral(input.dtype) && count > kImageSide);
           });
  };
  std::erase_if(guesses, is_too_large);
  return guesses;
}

bool is_free(const Graph& graph, const Input& input, const InputOptions& options,
             const Shape& shape) {
  const std::string& name = graph.value(input.value).name;
  // A model's first input is its data, however short it is.
  const bool is_data =
      !is_setting(shape) || (&input == &graph.inputs().front() && element_count(shape) > 1);
  return !given_range(options, name) && !hint_for_input(name).is_mask && !input.index_bound &&
         (is_integral(input.dtype) || is_data) && !as_length(graph, input, shape) &&
         std::ranges::all_of(input.vocabularies, &std::vector<int64_t>::empty);
}

Sample make_sample(const Graph& graph, const InputOptions& options, const Guess& guess,
                   size_t iteration) {
  for (const auto& [name, range] : options.ranges)
    if (!name.empty())
      input_named(graph, name, "--val-range");

  const std::vector<Shape> shapes = make_shapes(graph, options, guess);
  Sample sample;
  Random seeds(options.seed + (uint64_t{iteration} << 32));
  for (const Input& input : graph.inputs()) {
    const std::string& name = graph.value(input.value).name;
    const Shape& shape = shapes[sample.size()];
    require_at_most(element_count(shape), kMaxMadeElements,
                    fmt::format("elements in the input '{}', which would be made up", name));
    const Range* given = given_range(options, name);
    const std::optional<Length> length = as_length(graph, input, shape);
    const Random random(seeds.bits());
    std::vector<double> values;
    if (!given && hint_for_input(name).is_mask && !is_complex(input.dtype))
      values = mask_values(shape, guess);
    else if (!given && length)
      values.assign(element_count(shape),
                    static_cast<double>(count_tokens(graph, *length, shapes)));
    else
      values = random_values(input.dtype, shape, given ? *given : range_for(input, shape, guess),
                             random);
    sample.push_back({name, make_tensor(input.dtype, shape, values)});
    if (!given || input.dtype == DType::String)
      draw_categories(input, sample.back().tensor, random);
  }
  return sample;
}

} // namespace culpa
