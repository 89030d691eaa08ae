// Small steps between Python objects and C++ values.
#pragma once

#include <memory>

#include <nanobind/nanobind.h>

namespace culpa {

namespace nb = nanobind;

template <typename T>
T field(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

template <typename T>
T get(const nb::dict& settings, const char* key) {
  return nb::cast<T>(settings[key]);
}

/// A reference that can be copied and released without the GIL.
inline std::shared_ptr<PyObject> keep_alive(nb::object owner) {
  return {owner.release().ptr(), [](PyObject* object) {
            if (!nb::is_alive())
              return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(object);
          }};
}

} // namespace culpa
