#include "compare.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "culpa/compare/compare.h"
#include "culpa/compare/explain.h"
#include "culpa/compare/quick.h"
#include "tensor.h"

namespace culpa {
namespace {

using namespace nb::literals;

/// A comparison that can be read after its tensors have changed or gone.
struct TensorComparison : Comparison {
  Shape shape;
  /// Empty if the tensors match.
  std::string problem;
};

Tolerance tolerance_for(const Tensor& expected, std::optional<double> rtol,
                        std::optional<double> atol) {
  const Tolerance defaults = default_tolerance(expected.dtype());
  return {rtol.value_or(defaults.rtol), atol.value_or(defaults.atol)};
}

bool values_quickly_match(nb::handle actual, nb::handle expected_value, std::optional<double> rtol,
                          std::optional<double> atol) {
  const Tensor expected = to_tensor(expected_value);
  return quickly_matches(to_tensor(actual), expected, tolerance_for(expected, rtol, atol));
}

TensorComparison compare_values(nb::handle actual_value, nb::handle expected_value,
                                std::optional<double> rtol, std::optional<double> atol) {
  const Tensor actual = to_tensor(actual_value), expected = to_tensor(expected_value);
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape())
    return {.problem = "got " + describe(actual) + ", expected " + describe(expected)};

  const Tolerance tolerance = tolerance_for(expected, rtol, atol);
  const nb::gil_scoped_release unlocked;
  const Comparison comparison = compare(actual, expected, tolerance);
  return {comparison, expected.shape(),
          comparison.matches() ? "" : explain(comparison, actual, expected, tolerance)};
}

template <WorstError Comparison::* Kind>
std::optional<std::pair<double, std::vector<int64_t>>> worst(const TensorComparison& comparison) {
  const auto [error, index] = comparison.*Kind;
  if (index < 0)
    return std::nullopt;
  return std::pair(error, unravel(index, comparison.shape));
}

} // namespace

void bind_compare(nb::module_& module) {
  nb::class_<TensorComparison>(module, "TensorComparison")
      .def_ro("elements", &Comparison::elements)
      .def_ro("mismatches", &Comparison::mismatches)
      .def_ro("nan_disagreements", &Comparison::nan_disagreements)
      .def_ro("infinity_disagreements", &Comparison::infinity_disagreements)
      .def_ro("finite", &Comparison::finite)
      .def_prop_ro("absolute", worst<&Comparison::absolute>)
      .def_prop_ro("relative", worst<&Comparison::relative>)
      .def_prop_ro("ulps", worst<&Comparison::ulps>)
      .def_ro("rms_error", &Comparison::rms_error)
      .def_ro("rms_actual", &Comparison::rms_actual)
      .def_ro("rms_expected", &Comparison::rms_expected)
      .def_ro("cosine", &Comparison::cosine)
      .def_ro("problem", &TensorComparison::problem);
  module.def("quickly_matches", values_quickly_match, "actual"_a, "expected"_a, "rtol"_a.none(),
             "atol"_a.none());
  module.def("compare", compare_values, "actual"_a, "expected"_a, "rtol"_a.none(), "atol"_a.none());
}

} // namespace culpa
