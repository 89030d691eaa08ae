#pragma once

#include <nanobind/nanobind.h>

namespace culpa {

void bind_hunt(nanobind::module_& module);

} // namespace culpa
