#pragma once

#include <nanobind/nanobind.h>

#include "culpa/golden/golden.h"
#include "culpa/support/cancellation.h"

namespace culpa::golden {

namespace nb = nanobind;

/// Does `work` with the GIL. Ctrl-C is left pending, and becomes `Cancelled`.
template <typename Work>
auto with_gil(Work work) {
  const nb::gil_scoped_acquire gil;
  try {
    return work();
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_KeyboardInterrupt))
      throw;
    error.restore();
    throw Cancelled("it was interrupted");
  }
}

/// A `culpa._golden.records.Point`.
nb::object to_python(const Point& point);

/// From a `CallableKernel` or a `SourceKernel` of `culpa._golden`, which outlives the result.
Kernel read_kernel(nb::handle kernel);

void bind(nb::module_& module);

} // namespace culpa::golden
