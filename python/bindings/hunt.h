#pragma once

#include <nanobind/nanobind.h>

#include "culpa/commands/job.h"

namespace culpa {

void bind_hunt(nanobind::module_& module);

/// This interpreter, with the PyTorch front end. `captured` is None, or the future of what Python
/// traces: the model and the reference model. It must outlive the host. The host's functions take
/// the GIL themselves.
Host python_host(nanobind::handle captured);

} // namespace culpa
