#include "culpa/commands/backends.h"

#include "culpa/backend/workers.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// Importing a framework takes seconds, so that is done only if pip does not know its version.
std::string version_of(const BackendEntry& entry, Workers& workers) {
  if (entry.packages.empty() && !entry.plugin)
    return "built in";
  std::string version = workers.installed_version(entry.packages);
  return version.empty() ? workers.open({entry.name}, entry.format)->info().version : version;
}

BackendStatus status_of(const std::string& name, const BackendEntry* built_in, Workers& workers) {
  BackendStatus status{name};
  try {
    const BackendEntry* entry = built_in ? built_in : workers.find_plugin({name});
    if (!entry)
      throw Error("it is no longer installed");
    status.format = entry->format;
    if (!built_in && find_built_in(name, entry->format))
      throw Error("a built-in back end has this name; expected an entry point of another name");
    status.version = version_of(*entry, workers);
  } catch (const Error& error) {
    status.advice = error.what();
  }
  return status;
}

} // namespace

std::vector<BackendStatus> list_backends(const std::string& python,
                                         const Cancellation& cancellation) {
  Workers workers(cancellation, python);
  std::vector<BackendStatus> statuses;
  for (const BackendEntry& entry : built_in_backends())
    if (!entry.is_internal)
      statuses.push_back(status_of(entry.name, &entry, workers));
  for (const std::string& name : workers.installed_plugins())
    statuses.push_back(status_of(name, nullptr, workers));
  return statuses;
}

} // namespace culpa
