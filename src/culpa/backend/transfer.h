// Tensors cross to and from a worker in files, which the reader maps.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "culpa/backend/backend.h"
#include "culpa/support/file.h"

namespace culpa {

/// Where a worker finds each tensor. Those that are in no file yet are written to `spill`.
nlohmann::json place_tensors(std::span<const Tensor> tensors, const fs::path& spill);

/// The tensors that a worker wrote to `file`, which is removed once they are all gone.
Results map_results(const nlohmann::json& places, const fs::path& file);

} // namespace culpa
