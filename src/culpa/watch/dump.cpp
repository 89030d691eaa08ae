#include "culpa/watch/dump.h"

#include <fmt/core.h>

#include "culpa/backend/catalog.h"
#include "culpa/backend/sources.h"
#include "culpa/reproducer/reproducer.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

/// A tap has not timed a compile, so only a real hang is to overrun these.
constexpr Budget kPatience = {.compile_seconds = 900, .run_seconds = 300};

} // namespace

size_t dump_size(const Call& call) {
  size_t bytes = 0;
  for (const Tensor& input : call.inputs)
    bytes += input.byte_size();
  for (const Tensor& expected : call.expected)
    bytes += expected.byte_size() + real_count(expected) * sizeof(double);
  return bytes;
}

void write_dump(CallCheck& trial, const Finding& finding, const Report& sides,
                const fs::path& folder) {
  const Call& call = trial.call();
  fs::create_directories(folder);
  const Recipe recipe = call.save(folder);
  const CatalogEntry& entry = find_in_catalog(recipe.target.name, recipe.format);
  Reproducer experiment{
      .format = recipe.format,
      .program = recipe.program,
      .target = {.spec = recipe.target,
                 .version = sides.target.version,
                 .source = stand_alone_source(fmt::format("backends/{}.py", entry.module))},
      .reference = sides.reference,
      .precision = call.precision,
      .budget = kPatience};
  for (const Tensor& input : call.inputs)
    experiment.inputs.push_back({fmt::format("input {}", experiment.inputs.size()), input});
  for (size_t k = 0; k < call.expected.size(); ++k) {
    const bool is_taken = std::ranges::count(call.labels, call.label(k)) > 1;
    experiment.outputs.push_back(
        {is_taken ? fmt::format("{} ({})", call.label(k), k) : call.label(k), call.expected[k],
         trial.bound(k)});
  }
  save(experiment, finding, folder);
}

} // namespace culpa
