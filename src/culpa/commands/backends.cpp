#include "culpa/commands/backends.h"

#include "culpa/backend/catalog.h"
#include "culpa/backend/workers.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// Importing a framework takes seconds, so that is left for one that pip does not know by its usual
/// name.
std::string version_of(const CatalogEntry& entry, Workers& workers) {
  try {
    return workers.open({"packages", {{"names", std::string(entry.packages)}}}, "")->info().version;
  } catch (const Error&) {
    return workers.open({std::string(entry.name)}, std::string(entry.format))->info().version;
  }
}

} // namespace

std::vector<BackendStatus> list_backends(const std::string& python,
                                         const Cancellation& cancellation) {
  Workers workers(cancellation, python);
  std::vector<BackendStatus> statuses;
  for (const CatalogEntry& entry : catalog()) {
    if ((entry.format != "onnx" && entry.format != "torch") || entry.name == "function")
      continue;
    BackendStatus& status =
        statuses.emplace_back(BackendStatus{std::string(entry.name), std::string(entry.format)});
    try {
      status.version = entry.packages.empty() ? "built in" : version_of(entry, workers);
    } catch (const Error& error) {
      status.advice = error.what();
    }
  }
  return statuses;
}

} // namespace culpa
