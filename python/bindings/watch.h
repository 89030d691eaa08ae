#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/tuple.h>

#include "culpa/commands/job.h"

namespace culpa {

namespace nb = nanobind;

/// The JSON, the text and the web page, from which `culpa._report` makes a report.
using Renderings = std::tuple<std::string, std::string, std::string>;
Renderings renderings(const Report& report, bool is_verbose = false);

/// A `Host`'s way to run a script.
void run_script(const WatchJob& job, std::shared_ptr<Watch> watch);

/// The path of this interpreter. Requires the GIL.
std::string own_python();

void bind_watch(nb::module_& module);
void bind_op_runner(nb::module_& module);

} // namespace culpa
