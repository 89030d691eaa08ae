#pragma once

#include <span>
#include <string_view>

#include "culpa/backend/backend.h"

namespace culpa {

/// What is known of a back end without starting it.
struct CatalogEntry {
  std::string_view name;
  /// What it takes: a model, "onnx" or "torch", or some kind of dumped kernel. Empty for the one
  /// that only looks up the versions of packages.
  std::string_view format;
  /// Its file among the worker's back ends, without ".py".
  std::string_view module;
  /// What to give `pip install`, the one with its version first. Empty if it runs what the user
  /// gives it.
  std::string_view packages;
  /// The spec under which it is most to be trusted. Empty if it is never asked for an opinion.
  std::string_view as_oracle;
  TrustLevel trust = TrustLevel::Optimising;
};

/// Within a format, the default reference comes first, then the others by speed.
std::span<const CatalogEntry> catalog();

/// Throws an `Error` that lists the back ends for `format`.
const CatalogEntry& find_in_catalog(std::string_view name, std::string_view format);

} // namespace culpa
