#include "open_ops.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "convert.h"
#include "tensor.h"

namespace culpa {

std::optional<Latitude> read_latitude(nb::handle latitude) {
  if (latitude.is_none())
    return std::nullopt;
  return latitude_named(nb::cast<std::string>(latitude[0]), nb::cast<Shape>(latitude[1]));
}

void intercept_torch(const ChooseAnswer& choose, const std::function<void()>& run) {
  const nb::gil_scoped_acquire gil;
  if (!field<nb::dict>(nb::module_::import_("sys"), "modules").contains("torch"))
    return;
  const auto on_op = [&](nb::handle latitude, nb::handle operands, nb::handle results) {
    nb::list arrays;
    if (const std::optional<Latitude> read = read_latitude(latitude))
      for (const Tensor& tensor : choose({*read, to_tensors(operands), to_tensors(results)}))
        arrays.append(to_numpy(tensor));
    return arrays;
  };
  const nb::object mode =
      nb::module_::import_("culpa._observe.latitude").attr("Interceptor")(nb::cpp_function(on_op));
  const auto leave = [&] {
    const nb::error_scope pending; // Ctrl-C must outlive this call.
    mode.attr("__exit__")(nb::none(), nb::none(), nb::none());
  };
  mode.attr("__enter__")();
  try {
    run();
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

} // namespace culpa
