#pragma once

#include <nanobind/nanobind.h>

#include "culpa/commands/job.h"

namespace culpa {

void bind_hunt(nanobind::module_& module);

/// This interpreter, with the PyTorch front end. `captured` is the future of a model that Python
/// traces, or None; it must outlive the host. The host's functions take the GIL themselves.
Host python_host(nanobind::handle captured);

} // namespace culpa
