#include "culpa/backend/backend.h"

#include "culpa/support/error.h"

namespace culpa {

std::string Backends::draft_scripts(const Spec& spec, const std::string& /*plan*/) {
  throw Error("back end '{}' has no interpreter", spec.name);
}

ScriptExit Backends::run_script(const Spec& spec, const std::filesystem::path& /*script*/,
                                double /*seconds*/) {
  throw Error("back end '{}' has no interpreter", spec.name);
}

void require_results(const Results& results, size_t count) {
  if (results.size() != count)
    throw Fault(Fault::Phase::Run, Fault::Cause::Exception,
                fmt::format("it returned {} results for {} outputs", results.size(), count));
}

} // namespace culpa
