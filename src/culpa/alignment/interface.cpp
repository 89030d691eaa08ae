#include "culpa/alignment/interface.h"

#include <algorithm>
#include <numeric>

#include "culpa/files/names.h"
#include "culpa/hunt/inputs.h"
#include "culpa/support/error.h"

namespace culpa::alignment {
namespace {

constexpr std::array kSideTitles = {"the model", "the reference model"};

Strings names_of(const Graph& graph, const std::vector<ValueId>& ids) {
  Strings names;
  for (const ValueId id : ids)
    names.push_back(graph.value(id).name);
  return names;
}

Strings input_names(const Graph& graph) {
  Strings names;
  for (const Input& input : graph.inputs())
    names.push_back(graph.value(input.value).name);
  return names;
}

std::string quoted(Strings names) {
  for (std::string& name : names)
    name = fmt::format("'{}'", name);
  return names.empty() ? "none" : list_in_words(names);
}

/// For each wanted name, the one of `names` that stands for it. Those that no name settles go in
/// order if both sides have as many left, and otherwise to the only one that `fits`.
Matches pair_names(const Strings& names, const Strings& wanted, std::string_view what, size_t side,
                   const std::function<bool(size_t, size_t)>& fits) {
  Matches matches = match_spellings(names, wanted);
  std::vector<size_t> free, open;
  for (size_t k = 0; k < names.size(); ++k)
    if (std::ranges::count(matches, k) == 0)
      free.push_back(k);
  for (size_t k = 0; k < wanted.size(); ++k)
    if (!matches[k])
      open.push_back(k);

  size_t paired = 0;
  for (size_t k = 0; k < open.size(); ++k) {
    std::vector<size_t> fitting;
    std::ranges::copy_if(free, std::back_inserter(fitting),
                         [&](size_t each) { return fits(each, open[k]); });
    const auto rivals = std::ranges::count_if(
        open, [&](size_t each) { return !fitting.empty() && fits(fitting.front(), each); });
    if (free.size() == open.size())
      matches[open[k]] = free[k];
    else if (fitting.size() == 1 && rivals == 1)
      matches[open[k]] = fitting.front();
    paired += matches[open[k]].has_value();
  }
  if (paired < std::min(free.size(), open.size()))
    throw Error("it is unclear which {} belong together: {} has {}, and {} has {}; expected the "
                "same names, or as many of each",
                what, kSideTitles[side], quoted(wanted), kSideTitles[1 - side], quoted(names));
  return matches;
}

/// Leaving a tensor as it is, and moving its channels to the last axis or back.
std::vector<Layout> channel_orders(const Shape& shape) {
  std::vector<Layout> layouts = {{shape, shape}};
  if (shape.size() < 3)
    return layouts;
  for (const auto step : {size_t{2}, shape.size() - 1}) {
    std::vector<size_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::rotate(order.begin() + 1, order.begin() + step, order.end());
    layouts.push_back(Layout::transposing(shape, std::move(order)));
  }
  return layouts;
}

bool has_shape(const Input& input, const Shape& shape) {
  return !input.shape || std::ranges::equal(*input.shape, shape, [](const auto& axis, auto size) {
    return axis.size < 0 || axis.size == size;
  });
}

std::optional<Layout> input_layout(const Tensor& tensor, const Input& input) {
  for (const Layout& layout : channel_orders(tensor.shape()))
    if (has_shape(input, layout.result()))
      return layout;
  return std::nullopt;
}

std::optional<Layout> output_layout(const Tensor* from, const Tensor* to) {
  if (!from || !to || !could_match(*from, *to))
    return std::nullopt;
  for (const Layout& layout : channel_orders(from->shape()))
    if (layout.result() == to->shape())
      return layout;
  return std::nullopt;
}

void note_once(Strings& notes, std::string note) {
  if (std::ranges::count(notes, note) == 0)
    notes.push_back(std::move(note));
}

void note_transposition(Strings& notes, std::string_view what, const std::string& name) {
  note_once(notes, fmt::format("The {} '{}' was transposed, since one model has its channels "
                               "first and the other last.",
                               what, name));
}

} // namespace

Sample translate(const Sample& sample, const Graph& from, const Graph& to, size_t side,
                 Strings& notes) {
  Sample given;
  for (const std::string& name : input_names(from))
    if (const auto found = std::ranges::find(sample, name, &NamedTensor::name);
        found != sample.end())
      given.push_back(*found);
  const Strings wanted = input_names(to);
  const Matches matches =
      pair_names(names_in(given), wanted, "inputs", side, [&](size_t have, size_t want) {
        const Input& input = to.inputs()[want];
        return is_float(input.dtype) == is_float(given[have].tensor.dtype()) &&
               input_layout(given[have].tensor, input);
      });

  Sample made;
  for (size_t k = 0; k < wanted.size(); ++k) {
    if (!matches[k])
      continue;
    const Input& input = to.inputs()[k];
    Tensor tensor = given[*matches[k]].tensor;
    if (const auto layout = input_layout(tensor, input); layout && !layout->keeps_order()) {
      tensor = layout->apply(tensor).contiguous();
      note_transposition(notes, "input", wanted[k]);
    }
    if (tensor.dtype() != input.dtype)
      tensor = is_float(tensor.dtype()) && is_float(input.dtype)
                   ? cast(tensor, input.dtype)
                   : recast(tensor, input.dtype).value_or(tensor);
    made.push_back({wanted[k], std::move(tensor)});
  }
  for (size_t k = 0; k < given.size(); ++k)
    if (std::ranges::count(matches, k) == 0)
      note_once(notes,
                fmt::format("Only {} takes the input '{}'.", kSideTitles[1 - side], given[k].name));
  check_sample(to, made, kSideTitles[1 - side]);
  return made;
}

std::vector<Link> link_outputs(const ModelPair& models, Strings& notes) {
  const std::vector<ValueId>&ours = models.trial.graph.outputs(),
        &theirs = models.reference.graph.outputs();
  const auto layout_of = [&](size_t have, size_t want) {
    return output_layout(models.reference.values->find(theirs[have]),
                         models.trial.values->find(ours[want]));
  };
  const Strings wanted = names_of(models.trial.graph, ours);
  const Matches matches =
      pair_names(names_of(models.reference.graph, theirs), wanted, "outputs", kTrial,
                 [&](size_t have, size_t want) { return layout_of(have, want).has_value(); });
  std::vector<Link> links;
  for (size_t k = 0; k < ours.size(); ++k) {
    if (!matches[k])
      continue;
    links.push_back({ours[k], theirs[*matches[k]], layout_of(*matches[k], k)});
    if (links.back().layout && !links.back().layout->keeps_order())
      note_transposition(notes, "output", wanted[k]);
  }
  return links;
}

} // namespace culpa::alignment
