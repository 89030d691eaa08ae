#pragma once

#include <nanobind/nanobind.h>

namespace culpa {

void bind_compare(nanobind::module_& module);

} // namespace culpa
