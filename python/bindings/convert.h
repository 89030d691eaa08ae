// Small steps between Python objects and C++ values.
#pragma once

#include <memory>

#include <nanobind/nanobind.h>

namespace culpa {

namespace nb = nanobind;

/// Raises a `TypeError` that names the value, if it is of another type.
template <typename T>
T cast_named(nb::handle value, const char* name) {
  try {
    return nb::cast<T>(value);
  } catch (const nb::cast_error&) {
    throw nb::type_error(
        nb::str("{} is {!r:.80}, which is of the wrong type").format(name, value).c_str());
  }
}

template <typename T>
T field(nb::handle object, const char* name) {
  return cast_named<T>(object.attr(name), name);
}

template <typename T>
T get(const nb::dict& settings, const char* key) {
  return cast_named<T>(settings[key], key);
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
