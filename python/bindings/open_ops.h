#pragma once

#include <nanobind/nanobind.h>

#include "culpa/watch/call.h"

namespace culpa {

/// From what `culpa._observe.latitude.latitude_of` gave.
std::optional<Latitude> read_latitude(nanobind::handle latitude);

/// An `Intercept` for the PyTorch ops of this thread. It takes the GIL as it needs.
void intercept_torch(const ChooseAnswer& choose, const std::function<void()>& run);

} // namespace culpa
