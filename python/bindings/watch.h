#pragma once

#include <nanobind/nanobind.h>

#include "culpa/commands/job.h"

namespace culpa {

namespace nb = nanobind;

/// The JSON and the text, from which `culpa._report` makes a report.
std::pair<std::string, std::string> renderings(const Report& report);

/// A `Host`'s way to run a script.
void run_script(const WatchJob& job, std::shared_ptr<Watch> watch);

void bind_watch(nb::module_& module);
void bind_op_runner(nb::module_& module);

} // namespace culpa
