#include <cstring>

#include <nanobind/nanobind.h>

#include "compare.h"
#include "culpa/support/error.h"
#include "golden.h"
#include "hunt.h"
#include "tensor.h"
#include "watch.h"

namespace nb = nanobind;

namespace {

void translate_error(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const culpa::Error& error) {
    // A message may quote a path or a damaged file, and so need not be valid UTF-8.
    const auto size = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object message =
        nb::steal(PyUnicode_DecodeUTF8(error.what(), size, "backslashreplace"));
    PyErr_SetObject(PyExc_ValueError, message.ptr());
  } catch (const nb::cast_error&) {
    PyErr_SetString(PyExc_TypeError, "an argument, or a part of one, is of the wrong type");
  }
}

} // namespace

NB_MODULE(_core, module) {
  nb::register_exception_translator(translate_error);
  culpa::bind_tensor(module);
  culpa::bind_compare(module);
  culpa::bind_hunt(module);
  culpa::bind_watch(module);
  culpa::bind_op_runner(module);
  culpa::golden::bind(module);
}
