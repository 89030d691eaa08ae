// The cost per element of each format, on one thread and within the caches. For tensors that must
// come from memory, see compare.py.
#include <cmath>

#include <benchmark/benchmark.h>

#include "culpa/compare/compare.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

constexpr int64_t size = 1U << 18U;

Tensor make_wave(DType dtype, double amplitude) {
  Tensor tensor(dtype, {size});
  std::vector<double> values(real_count(tensor));
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = amplitude * (2 + std::sin(static_cast<double>(i)));
  store(tensor, 0, values);
  return tensor;
}

void measure(benchmark::State& state, const auto& action) {
  for ([[maybe_unused]] const auto iteration : state)
    action();
  state.SetItemsProcessed(state.iterations() * size);
}

void time_compare(benchmark::State& state, DType dtype) {
  const Tensor actual = make_wave(dtype, 2.1), expected = make_wave(dtype, 2);
  measure(state, [&] { compare(actual, expected, default_tolerance(dtype), 1); });
}

void time_load(benchmark::State& state, DType dtype) {
  const Tensor tensor = make_wave(dtype, 2);
  std::vector<double> values(real_count(tensor));
  measure(state, [&] { load(tensor, 0, std::span(values)); });
}

void time_store(benchmark::State& state, DType dtype) {
  Tensor tensor = make_wave(dtype, 2);
  const std::vector<double> values = to_doubles(tensor);
  measure(state, [&] { store(tensor, 0, values); });
}

} // namespace
} // namespace culpa

int main(int argc, char** argv) {
  using namespace culpa;
  for (const DType dtype : all_dtypes()) {
    const std::string name(name_of(dtype));
    benchmark::RegisterBenchmark(("compare/" + name).c_str(), time_compare, dtype);
    benchmark::RegisterBenchmark(("load/" + name).c_str(), time_load, dtype);
    benchmark::RegisterBenchmark(("store/" + name).c_str(), time_store, dtype);
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
