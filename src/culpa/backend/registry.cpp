#include "culpa/backend/registry.h"

#include <climits>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "culpa/backend/sources.h"

namespace culpa {

NLOHMANN_JSON_SERIALIZE_ENUM(TrustLevel, {{TrustLevel::Optimising, "optimising"},
                                          {TrustLevel::Plain, "plain"},
                                          {TrustLevel::Specification, "specification"},
                                          {TrustLevel::Definitive, "definitive"}})

namespace {

/// A built-in file writes it as JSON, apart from a trailing comma, so that no hunt has to wait for
/// Python to read it. Null if the file is only a helper.
nlohmann::json declared_metadata(std::string_view source) {
  constexpr std::string_view kAssignment = "\nMETADATA = ";
  const size_t start = source.find(kAssignment);
  if (start == std::string_view::npos)
    return nullptr;
  source.remove_prefix(start + kAssignment.size());
  std::string members(trim(source.substr(0, source.find("}\n"))));
  if (members.ends_with(','))
    members.pop_back();
  return nlohmann::json::parse(members + '}');
}

std::vector<BackendEntry> read_built_in() {
  std::multimap<std::tuple<std::string, bool, int>, BackendEntry> ordered;
  for (const auto& [file, source] : worker_sources()) {
    const nlohmann::json metadata = declared_metadata(source);
    if (metadata.is_null())
      continue;
    const std::string module = std::filesystem::path(file).stem();
    BackendEntry entry = read_metadata(metadata.value("name", module), metadata);
    entry.module = module;
    ordered.emplace(std::tuple(entry.format, !entry.oracle, metadata.value("order", INT_MAX)),
                    entry);
  }
  std::vector<BackendEntry> entries;
  entries.reserve(ordered.size());
  for (auto& [rank, entry] : ordered)
    entries.push_back(std::move(entry));
  return entries;
}

} // namespace

std::string BackendEntry::source() const {
  return plugin ? fmt::format("{}\n\n{}", stand_alone_source("_worker/loader.py"), plugin->loader)
                : stand_alone_source(fmt::format("backends/{}.py", module));
}

BackendEntry read_metadata(std::string name, const nlohmann::json& metadata) {
  BackendEntry entry{.name = std::move(name),
                     .format = metadata.value("format", "onnx"),
                     .packages = metadata.value("packages", Strings()),
                     .shared_with_reference = metadata.value("shared_with_reference", Strings()),
                     .is_internal = metadata.value("visibility", "") == "internal"};
  if (metadata.contains("trust"))
    entry.oracle = {{entry.name, metadata.value("oracle_options", Spec::Options())},
                    metadata.at("trust")};
  return entry;
}

std::span<const BackendEntry> built_in_backends() {
  static const std::vector<BackendEntry> kEntries = read_built_in();
  return kEntries;
}

const BackendEntry* find_built_in(std::string_view name, std::string_view format) {
  for (const BackendEntry& entry : built_in_backends())
    if (entry.name == name && entry.format == format)
      return &entry;
  return nullptr;
}

} // namespace culpa
